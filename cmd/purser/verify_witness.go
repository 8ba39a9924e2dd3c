package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/store/evidence"
)

// trustFlags say whose word a file needs.
type trustFlags struct {
	key       fileFlag
	witnesses []fileFlag
	origin    originFlag
}

func (f *trustFlags) add(cmd *cobra.Command, keyUsage string) {
	cmd.Flags().Var(&f.key, "key", keyUsage)
	cmd.Flags().Func("witness", "a `file` with verifier keys of log witnesses, which must each have cosigned; repeatable",
		func(name string) error {
			f.witnesses = append(f.witnesses, "")
			return f.witnesses[len(f.witnesses)-1].Set(name)
		})
	cmd.Flags().Var(&f.origin, "origin",
		"the log's origin, from purser audit witnesses; --witness needs it after a restore")
}

func (f *trustFlags) read(into *evidence.Options) (err error) {
	if f.key == "" && len(f.witnesses) > 0 {
		return badInputf("--witness needs --key")
	}
	if into.Key, err = readFile(f.key, evidence.ReadKey); err != nil {
		return err
	}
	for _, name := range f.witnesses {
		witnesses, err := readFile(name, evidence.ReadWitnesses)
		if err != nil {
			return err
		}
		into.Witnesses = append(into.Witnesses, witnesses...)
	}
	into.Origin = string(f.origin)
	return nil
}

// originFlag rejects an empty value, as fileFlag does.
type originFlag string

func (f *originFlag) String() string { return string(*f) }

func (f *originFlag) Type() string { return "string" }

func (f *originFlag) Set(origin string) error {
	if *f = originFlag(strings.TrimSpace(origin)); !strings.HasPrefix(string(*f), evidence.Origin("")) {
		return errors.New("an origin starts with " + evidence.Origin(""))
	}
	return nil
}

// showCosignatures says what the witnesses vouch for, and what they do not. pinned is set with --origin.
func showCosignatures(p *page, v *pb.Verification, pinned bool) {
	for _, s := range v.GetCosignatures() {
		p.rowf("Log witness %s cosigned it at %s, under the origin %s.", s.GetWitness(), stamp(s.GetTime()), v.GetOrigin())
	}
	witnessed := len(v.GetCosignatures()) > 0
	if n := int(v.GetUncheckedSignatures()); n > 0 {
		p.rowf("Not checked: %s. To require a log witness's cosignature, give its key with --witness.",
			words.Count(n, "further signature"))
	}
	if v.GetRestoreSeq() > 0 {
		p.rowf("The log was restored at record %d. Log witnesses vouch for its records only since that restore.",
			v.GetRestoreSeq())
	}
	if witnessed && !pinned {
		p.row("The origin was not checked, and a forger could have registered another log. " +
			"Give --origin the one that you got with the key.")
	}
	if _, own := subjectOf(v); witnessed && own != nil {
		p.row("Only the signing key says that the receipt leaves no record out. An export proves that too.")
	}
}
