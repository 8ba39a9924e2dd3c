package servertest

import (
	"bytes"
	"context"
	"fmt"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/adapters/provisioning"
	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/claim"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/controller/accounts"
)

func (h *Harness) poolsEnv() accounts.Env {
	env := accounts.Env{Token: func() string { h.tokens++; return fmt.Sprintf("t%d", h.tokens) }}
	if h.config.AWS != nil {
		env.World = &provisioning.World{
			Settings: &h.config.AWS.Settings, AWS: h.aws.Organization(), Sequential: true,
			Secrets: func(namespace string) provisioning.Secrets { return h.Namespace(namespace).Objects() },
		}
	}
	return env
}

// AWS returns the organisation.
func (h *Harness) AWS() *fake.AWS { return h.aws }

// Namespace returns a namespace for claims' Secrets. It is made when it is first named.
func (h *Harness) Namespace(name string) *fake.Cluster {
	if h.namespaces[name] == nil {
		h.namespaces[name] = fake.NewCluster(name, "", nil, h.fakeEnv())
	}
	return h.namespaces[name]
}

// Accounts returns the API, as Revocations does.
func (h *Harness) Accounts() pb.AccountServiceServer { return h.api().Accounts() }

// Claims returns the API, as Revocations does.
func (h *Harness) Claims() pb.ClaimServiceServer { return h.api().Claims() }

// Pools returns the API, as Revocations does.
func (h *Harness) Pools() pb.PoolServiceServer { return h.api().PoolService() }

// Import is ImportAccounts, for a whole file.
func (h *Harness) Import(file []byte) (*pb.ImportAccountsResponse, error) {
	return h.api().ImportFile(context.Background(), "file", file)
}

// Export returns what ExportAccounts sends.
func (h *Harness) Export() ([]byte, error) {
	var out bytes.Buffer
	err := h.api().WriteAccounts(&out)
	return out.Bytes(), err
}

// Account returns an account as the server has it, or nil. Do not change it.
func (h *Harness) Account(id string) *pb.Account {
	return state[*pb.Account](h, account.Machine.Stream(id))
}

// Claim returns a claim as the server has it, or nil. Do not change it.
func (h *Harness) Claim(id string) *pb.Claim {
	return state[*pb.Claim](h, claim.Machine.Stream(id))
}

// Pool returns a pool as the server has it, or nil. Do not change it.
func (h *Harness) Pool(name string) *pb.Pool {
	return state[*pb.Pool](h, pool.Machine.Stream(name))
}
