package storetest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/purser/purser/store"
)

const answerFormat = "answer %t %d"

// RunProcesses checks that the calls of several processes on one log are linearizable. Each command must call Serve.
func RunProcesses(t *testing.T, commands ...*exec.Cmd) {
	var performers []performer
	for _, cmd := range commands {
		in, inErr := cmd.StdinPipe()
		out, outErr := cmd.StdoutPipe()
		must(t, errors.Join(inErr, outErr, cmd.Start()))
		defer func() { must(t, errors.Join(in.Close(), cmd.Wait())) }()
		performers = append(performers, process{in, bufio.NewScanner(out)})
	}
	checkLinearizable(t, performers...)
}

type process struct {
	in  io.Writer
	out *bufio.Scanner
}

func (p process) perform(t *testing.T, op operation) (out outcome) {
	_, err := fmt.Fprintln(p.in, op.stream, op.version)
	if p.out.Scan(); err == nil {
		_, err = fmt.Sscanf(p.out.Text(), answerFormat, &out.stored, &out.version)
	}
	if err != nil {
		t.Errorf("a process answers %q: %v", p.out.Text(), err)
	}
	return out
}

// Serve performs the calls that RunProcesses sends, until there are no more.
func Serve(t *testing.T, log store.Log) {
	j := (&fixture{Log: log}).journal(t, time.Now)
	for {
		var op operation
		if _, err := fmt.Fscanln(os.Stdin, &op.stream, &op.version); err != nil {
			return
		}
		out := j.perform(t, op)
		fmt.Printf(answerFormat+"\n", out.stored, out.version)
	}
}
