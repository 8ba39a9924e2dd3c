package install

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/purser/purser/adapters/pki"
	"github.com/purser/purser/agent/rotate"
	"github.com/purser/purser/fsm/trust"
	pb "github.com/purser/purser/proto/purser/v1"
)

func (h Host) readBaseCA(path string) (trust.Certs, error) {
	text, err := h.read(path)
	if err != nil {
		return nil, InputError{fmt.Errorf("cannot read the base CA: %w", err)}
	}
	cas, damaged := pki.ParseBundle(string(text))
	if len(cas) == 0 || damaged > 0 {
		return nil, InputError{fmt.Errorf("the base CA file %s must hold PEM certificates, and none that is damaged", path)}
	}
	return cas, nil
}

// seed returns the client CA file with the base CAs added, or nothing if it has them. It drops only retired CAs, since
// an agent may have put the classes' signers there. A damaged block would keep the API server from starting.
func (h Host) seed(base trust.Certs, retired ...string) ([]file, error) {
	current, err := h.read(Out)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	has, damaged := pki.ParseBundle(string(current))
	lacks := base.Where(func(c *trust.Cert) bool { return !has.Has(c.Fingerprint) })
	stale := has.Where(func(c *trust.Cert) bool { return slices.Contains(retired, c.KeyID) })
	if len(lacks)+len(stale)+damaged == 0 {
		return nil, nil
	}
	text, err := pki.EditBundle(string(current), trust.EditBundle{Add: lacks, Drop: stale, DropDamaged: true})
	return []file{{Out, []byte(text), ownedByRoot(0o644)}}, err
}

// PrepareJoin is for a machine that is about to join the control plane. kubeadm will give its API server the agent's
// files, so this writes them, with the cluster's CA and blocks. dir may be the directory of any node.
func (h Host) PrepareJoin(ctx context.Context, dir string) (*Result, error) {
	return h.do(func(j *job) error {
		b, err := readBundle(dir)
		if err != nil {
			return err
		}
		if j.has(manifestPath) {
			return errors.New("this is a control plane node already: leave out --before-join")
		}
		cas, _ := pki.ParseBundle(string(b.server.config.CAData))
		if len(cas) == 0 {
			return InputError{fmt.Errorf("%s has no CA: run purser init again", b.config.Kubeconfig)}
		}
		authzFiles, order, err := j.joinAuthz(ctx, b)
		if err != nil {
			return err
		}
		if len(order.GetRotation().GetStages()) > 0 {
			return errors.New("the cluster's CA is being replaced, so join once that has ended: see purser rotation list")
		}
		// The directory may be from before a rotation.
		files, err := j.seed(rotate.Trusted(cas, order.GetOwnCa()), order.GetOwnCa().GetRetired()...)
		if err != nil {
			return err
		}
		if err := j.mkdir(outDir, 0o755); err != nil {
			return err
		}
		if slices.ContainsFunc(order.GetDenials(),
			func(d *pb.Denial) bool { return d.GetTarget().GetUser() == "kubernetes-admin" }) {
			j.notef("The user kubernetes-admin is blocked, and kubeadm join would write and use an admin.conf of that name. "+
				"So first copy %s from a control plane node to this machine.", AdminKubeconfig)
		}
		for _, f := range append(files, authzFiles...) {
			if err := j.write(f); err != nil {
				return err
			}
			j.changedf("wrote %s", f.path)
		}
		j.notef("Delete this copy of %s, which has another node's key. Run kubeadm join. "+
			"Then run purser init again, and purser node install with the new node's directory.", dir)
		return nil
	})
}
