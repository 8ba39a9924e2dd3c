package rotate

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"slices"

	"github.com/purser/purser/adapters/pki"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file begins and ends a node's part.

func (n *Node) prepare(order *pb.RotationOrder) error {
	switch ca, err := n.readCA(); {
	case n.state.Touched:
		return errUnfinished
	case err != nil:
		return err
	case ca.Fingerprint != order.GetOldCa():
		return errors.New(CACert + " is not the CA that is to be replaced")
	}
	next := state{Run: order.GetRun(), Stage: prepare, Restarts: n.state.Restarts}
	for _, path := range append(n.changed(), kubeletPairOf(next.Run)) {
		saved, err := n.snapshot(path)
		if err != nil {
			return err
		}
		next.Backup = append(next.Backup, saved)
	}
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	seal, sealErr := ecdh.X25519().GenerateKey(rand.Reader)
	if err := errors.Join(keyErr, sealErr); err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	next.KubeletKey, next.SealKey = pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), seal.Bytes()
	n.state = next
	return n.save()
}

var errUnfinished = errors.New("an earlier rotation has left it half done: stop its agent, and run purser node restore")

// publicKeys returns nil if the state is damaged.
func (n *Node) publicKeys() *pb.NodeKeys {
	block, _ := pem.Decode(n.state.KubeletKey)
	key, keyErr := x509.ParseECPrivateKey(cmp.Or(block, &pem.Block{}).Bytes)
	seal, sealErr := ecdh.X25519().NewPrivateKey(n.state.SealKey)
	if keyErr != nil || sealErr != nil {
		return nil
	}
	keys := &pb.NodeKeys{Node: n.Name}
	if keys.KubeletKey, _ = x509.MarshalPKIXPublicKey(key.Public()); n.ControlPlane { // P-256 has an encoding
		keys.SealKey = seal.PublicKey().Bytes()
	}
	return keys
}

func (n *Node) isRetired(standing *pb.CAStanding) bool {
	return slices.ContainsFunc(standing.GetRetired(), parse(n.backedUp(CACert)).HasKey)
}

// isOver reports whether the stored run has dropped its CA, and is no longer at work.
func (n *Node) isOver(w Work) bool {
	return n.isRetired(w.Standing) && (w.Order.GetRun() != n.state.Run || w.Order.GetStage() == finish)
}

// conclude forgets the run, and with undo first puts the backup back.
func (n *Node) conclude(ctx context.Context, undo bool) error {
	if undo && n.state.Touched {
		if err := n.putBack(); err != nil {
			return err
		}
	}
	if undo && n.state.Before != nil { // its components may have restarted, also for Restore
		if err := n.checkAccept(ctx, n.currentKubeletPair()); err != nil {
			return err
		}
	}
	if !undo {
		if err := n.shedCross(); err != nil {
			return err
		}
	}
	n.state = state{Restarts: n.state.Restarts}
	return n.save()
}

// shedCross takes the cross-certificate out of the kubelet's file. It expires with the old CA, and a kubelet does not
// start on a file that has an expired certificate.
func (n *Node) shedCross() error {
	path := kubeletPairOf(n.state.Run)
	if certs := parse(n.read(path)); len(certs) > 1 {
		return n.change(nil, file{Path: path, Data: append(pki.EncodeCert(certs[0]), n.state.KubeletKey...)})
	}
	return nil
}

// putBack returns restarting until the components have loaded the files.
func (n *Node) putBack() error {
	readers := map[string][]Component{
		CACert: n.restarted(), kubeletConf: {Kubelet}, kubeletLink: {Kubelet}, kubeletConfig: {Kubelet},
		managerConf: {ControllerManager}, schedulerConf: {Scheduler},
	}
	for _, f := range n.state.Backup {
		if err := n.change(readers[f.Path], f); err != nil {
			return err
		}
	}
	return n.restart()
}

// Restore puts the backup back, whatever the last order asks. It returns the restored paths, or none if there is no
// backup. Call it until done: it does not wait for the restarts. The keys stay, so that the agent can still finish the
// rotation.
func (n *Node) Restore(last Work) (paths []string, done bool, err error) {
	if err := n.load(); err != nil || n.state.Run == "" {
		return nil, true, err
	}
	if n.isOver(last) {
		return nil, true, errors.New("the rotation has ended, and the backup's certificates no longer work: start the agent")
	}
	if n.state.Stage >= confirm {
		n.state.Relapses++
	}
	n.state.Stage, n.state.After, n.state.Pending = prepare, nil, nil
	if err := n.save(); err != nil {
		return nil, true, err
	}
	if n.state.Touched {
		if err := n.putBack(); errors.As(err, new(restarting)) {
			return nil, false, nil
		} else if err != nil {
			return nil, true, err
		}
	}
	n.state.Touched = false
	return slices.DeleteFunc(n.changed(), func(path string) bool { return n.read(path) == nil }), true, n.save()
}
