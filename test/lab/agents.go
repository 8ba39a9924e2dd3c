package lab

import (
	"fmt"
	"strconv"

	"github.com/purser/purser/agent/sockets"
)

// AgentCommand returns the command line of a replica's agent, with the flags of the first release and these.
func (s *Site) AgentCommand(r *Replica, more ...string) []string {
	return append([]string{s.Lab.Purser, "agent", "--kubeconfig", s.Path("agent.kubeconfig"),
		"--namespace", s.Namespace, "--configmap", "total-client-ca",
		"--base-ca", s.Lab.Path("base-ca.crt"), "--out", r.ClientCAFile()}, more...)
}

// AgentFlags let an agent close the connections of its own replica, and of no other port, and deliver its blocks.
func (r *Replica) AgentFlags() []string {
	return []string{"--name", r.AgentName(), "--apiserver-port", strconv.Itoa(r.Port), "--authz-out", r.AuthzFile()}
}

// StartAgent starts to deliver the total bundle to a replica.
func (s *Site) StartAgent(r *Replica) error {
	return s.StartAgentAs(r, s.AgentCommand(r, r.AgentFlags()...)...)
}

// StartAgentAs runs a command line in place of the replica's agent.
func (s *Site) StartAgentAs(r *Replica, command ...string) (err error) {
	s.StopAgent(r)
	s.agents[r], err = Spawn(s.Path("agents.log"), command[0], command[1:]...)
	return err
}

// StopAgent leaves a replica with the bundle that it has.
func (s *Site) StopAgent(r *Replica) {
	s.agents[r].Kill()
	delete(s.agents, r)
}

// AgentsEndSessions returns an error that matches ErrMissing unless agents can close connections here.
func AgentsEndSessions() error {
	if err := sockets.Try(); err != nil {
		return fmt.Errorf("%w: no agent could end sessions, since %w; run this as root", ErrMissing, err)
	}
	return nil
}
