package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const recordPath = recordDir + "/installed.json"

// record is what uninstall, a rollback, and a run after a crash need to know. It is written before each change.
type record struct {
	// Server is the URL of the node's API server.
	Node, Server string
	// BaseCA is what --client-ca-file goes back to. It is empty unless a control plane node is installed.
	BaseCA string
	Worker bool `json:",omitempty"`
	// Authz is the argument that names the cluster's own authorizers. It is empty if install has left that alone.
	Authz string `json:",omitempty"`
	// The agent reports under ReportKey in the ConfigMap Reports.
	Namespace, Reports, ReportKey string
	// Unit says that install wrote the unit.
	Unit bool
	// Created has the binary and the directories that were not there before, each after its parent.
	Created []string

	// Undo and Restart are set while a command is under way.
	Undo    *undo    `json:",omitempty"`
	Restart *restart `json:",omitempty"`
}

func (j *job) loadRecord() error {
	data, err := j.read(recordPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, &j.record)
	}
	if err != nil {
		return InputError{fmt.Errorf("cannot read %s, so delete it and run purser node install: %w", recordPath, err)}
	}
	return nil
}

func (j *job) saveRecord() error {
	data, err := json.MarshalIndent(j.record, "", "  ")
	if err := errors.Join(err, j.mkdir(recordDir, 0o700)); err != nil {
		return err
	}
	if f := (file{recordPath, data, ownedByRoot(0o600)}); !j.holds(f) {
		return j.write(f)
	}
	return nil
}

func (j *job) deleteRecord() error { return os.RemoveAll(j.path(recordDir)) }
