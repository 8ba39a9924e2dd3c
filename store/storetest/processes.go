package storetest

import (
	"bufio"
	"errors"
	"fmt"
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
		answers := bufio.NewScanner(out)
		performers = append(performers, func(t *testing.T, op operation) (got outcome) {
			_, err := fmt.Fprintln(in, op.stream, op.version)
			if answers.Scan(); err == nil {
				_, err = fmt.Sscanf(answers.Text(), answerFormat, &got.stored, &got.version)
			}
			if err != nil {
				t.Errorf("a process answers %q: %v", answers.Text(), err)
			}
			return got
		})
	}
	checkLinearizable(t, performers...)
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
