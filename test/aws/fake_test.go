package aws

import (
	"testing"
	"time"

	"github.com/purser/purser/adapters/fake"
	"github.com/purser/purser/fsm/account"
)

func TestContractOnTheFake(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	w := fake.NewAWS(fake.Env{Now: func() time.Time { return now }, Intercept: func(fake.Call) fake.Fault {
		return fake.None
	}})
	runContract(t, backend{
		Organization: w.Organization(), management: fake.ManagementAccount, root: "r-root",
		pass:    func() { now = now.Add(10 * time.Minute) },
		failing: func(call func()) bool { call(); return false }, // the machine tests fail the fake's calls
		moveIn: func(id string) error {
			a := w.Account(id)
			for _, kind := range w.Organization().Kinds() {
				if kind.Global {
					a.Add(kind.Name, "", "tenant")
				} else if kind.Name != account.KindOther {
					a.Add(kind.Name, region, "")
				}
			}
			return nil
		},
	})
}
