package kube

import (
	"slices"

	"github.com/purser/purser/fsm"
	pb "github.com/purser/purser/proto/purser/v1"
)

// The reasons of the findings about Purser's own access.
const (
	ReasonWatchFailing     = "WatchFailing"
	ReasonAPIServersRefuse = "APIServersRefuse"
	// These concern a kubeconfig's files, so they can differ between replicas of Purser.
	ReasonExpiring = "CredentialExpiring"
	ReasonExpired  = "CredentialExpired"
	ReasonUnusable = "KubeconfigUnusable"
)

// HasFinding reports whether a class has a finding with this reason.
func HasFinding(c *pb.Class, reason string) bool {
	return slices.ContainsFunc(c.GetFindings(), func(f *pb.Finding) bool { return f.GetReason() == reason })
}

// LacksAccess reports whether Purser cannot read, write or watch a class's objects, so that its state may be stale.
func LacksAccess(c *pb.Class) bool {
	return c.GetWait().GetReason() == fsm.ReasonCallFailed || HasFinding(c, ReasonWatchFailing)
}
