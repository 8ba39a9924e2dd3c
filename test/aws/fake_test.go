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
		pass: func() { now = now.Add(10 * time.Minute) },
		moveIn: func(id string) error {
			a := w.Account(id)
			a.Find(account.KindUser, "admin").Password = true
			for _, kind := range allKinds {
				switch kind {
				case account.KindUser, account.KindRole, account.KindOIDCProvider, account.KindSAMLProvider, account.KindBucket,
					account.KindHostedZone:
					a.Add(kind, "", "tenant")
				default:
					a.Add(kind, region, "")
				}
			}
			return nil
		},
	})
}
