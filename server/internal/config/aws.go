package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm/account"
	"github.com/purser/purser/fsm/pool"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/accountfile"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	// defaultAccountLimit is a new organisation's quota.
	defaultAccountLimit = 10
	maxAccounts         = 100_000
	// maxEmailTemplate leaves room for a name within AWS's 64 characters.
	maxEmailTemplate = 64 - len("purser-0123456789") + len("{name}")
	// globalQuotas is accepted as the region of the one quota that is not regional.
	globalQuotas = "global"
)

// AWS is the aws section.
type AWS struct {
	account.Settings
	// Kubeconfig is for the cluster that holds the claims' Secrets.
	Kubeconfig File
	// WatchClaims also takes claims from that cluster's AccountClaim objects.
	WatchClaims bool
}

var (
	checkPoolName = yamlread.Matching(clusterName, "up to 128 letters, digits, '.', '_' and '-'")
	checkEmail    = yamlread.Matching(`^[A-Za-z0-9_+=-][A-Za-z0-9._+=-]*@[A-Za-z0-9.-]+\.[A-Za-z]+$`,
		"an email address such as aws+{name}@example.com")
	checkOU = yamlread.Matching(`^(r-[0-9a-z]{4,32}|ou-[0-9a-z]{4,32}-[0-9a-z]{8,32})$`,
		"the id of an OU or of the root, such as ou-ab12-cd34ef56")
)

func checkEmailTemplate(s string) string {
	switch {
	case strings.Count(s, "{name}") != 1:
		return "must have {name} in it once, since each account needs an address of its own, as in aws+{name}@example.com"
	case len(s) > maxEmailTemplate:
		return fmt.Sprintf("may have %d characters, since AWS allows an address 64", maxEmailTemplate)
	}
	return checkEmail(strings.Replace(s, "{name}", "name", 1))
}

func (p *parser) aws(v yamlread.Value) error {
	a := &AWS{Kubeconfig: File{at: v}}
	a.AccountLimit, a.Pools = defaultAccountLimit, map[string]*pb.PoolSpec{}
	p.config.AWS = a
	err := v.Mapping(yamlread.Keys{
		"emailTemplate":     yamlread.Text(&a.EmailTemplate, checkEmailTemplate),
		"accountLimit":      yamlread.Integer(&a.AccountLimit, 0, maxAccounts),
		"regions":           p.distinct(&a.Regions, "region", accountfile.CheckRegion),
		"optInRegions":      p.distinct(&a.OptInRegions, "opt-in region", accountfile.CheckRegion),
		"supportCase":       yamlread.Boolean(&a.SupportCase),
		"ouBase":            yamlread.Text(&a.OUBase, checkOU),
		"protectedAccounts": p.distinct(&a.Protected, "protected account", accountfile.CheckAccountID),
		"kubeconfig":        p.path(&a.Kubeconfig),
		"pools":             yamlread.Each(p.pool),
		"keep":              yamlread.Each(a.keep),
		"watchClaims":       yamlread.Boolean(&a.WatchClaims),
	})
	if err == nil && len(a.Pools) > 0 && a.EmailTemplate == "" {
		return v.Errorf("emailTemplate is required with pools, such as aws+{name}@example.com")
	}
	return err
}

// keep leaves the check of the kind to the server, which knows the sweepers.
func (a *AWS) keep(v yamlread.Value) error {
	var rule account.KeepRule
	err := v.Mapping(yamlread.Keys{"kind": yamlread.Text(&rule.Kind, nil), "name": yamlread.Text(&rule.Name, nil)})
	if err == nil && (rule.Kind == "" || rule.Name == "") {
		return v.Errorf(`kind and name are required, as in {kind: iam-role, name: "audit-*"}`)
	}
	a.Keep = append(a.Keep, rule)
	return err
}

func optionalDuration(into **durationpb.Duration, least time.Duration) yamlread.Reader {
	return func(v yamlread.Value) error {
		var d time.Duration
		err := yamlread.Duration(&d, least, maxDuration)(v)
		*into = durationpb.New(d)
		return err
	}
}

func (p *parser) distinct(into *[]string, kind string, check func(string) string) yamlread.Reader {
	return yamlread.Each(func(v yamlread.Value) error {
		*into = append(*into, v.String())
		return cmp.Or(yamlread.Text(new(string), check)(v), p.claim(v, claim{kind: kind, name: v.String()}))
	})
}

func (p *parser) pool(v yamlread.Value) error {
	var name string
	var nameAt, sizeAt yamlread.Value
	spec := &pb.PoolSpec{OnRelease: pool.OnReleaseReuse}
	err := v.Mapping(yamlread.Keys{
		"name":      yamlread.At(&nameAt, yamlread.Text(&name, checkPoolName)),
		"size":      yamlread.At(&sizeAt, yamlread.Integer(&spec.Size, 0, maxAccounts)),
		"onRelease": yamlread.Text(&spec.OnRelease, yamlread.OneOf(pool.OnReleaseReuse, pool.OnReleaseClose)),
		"maxTTL":    optionalDuration(&spec.MaxTtl, time.Second),
		"coolDown":  optionalDuration(&spec.CoolDown, 0),
		"quotas": func(v yamlread.Value) error {
			return v.Entries(func(region string, regionAt, codes yamlread.Value) error {
				return p.quotas(spec, region, regionAt, codes)
			})
		},
	})
	switch {
	case err != nil:
		return err
	case !nameAt.Given() || !sizeAt.Given():
		return v.Errorf("name and size are required")
	}
	account.SortQuotas(spec.GetQuotas())
	p.config.AWS.Pools[name] = spec
	return p.claim(nameAt, claim{kind: "pool", name: name})
}

func (p *parser) quotas(spec *pb.PoolSpec, region string, regionAt, codes yamlread.Value) error {
	problem := accountfile.CheckRegion(region)
	if problem != "" && region != account.AllRegions && region != globalQuotas {
		return regionAt.Errorf("each key is %s, or %s", account.AllRegions, strings.TrimPrefix(problem, "must be "))
	}
	return codes.Entries(func(code string, codeAt, value yamlread.Value) error {
		q := &pb.Quota{Region: region, Code: code}
		switch known := account.QuotaServices(); {
		case known[code] == "":
			names := strings.Join(slices.Sorted(maps.Keys(known)), ", ")
			return codeAt.Errorf("unknown quota %.60q: the codes are %s", code, names)
		case code == account.GlobalQuota:
			q.Region = ""
		case region == globalQuotas:
			return codeAt.Errorf("quota %s is not global: put it under %s, or under a region", code, account.AllRegions)
		}
		spec.Quotas = append(spec.Quotas, q)
		if err := yamlread.Integer(&q.Value, 1, math.MaxInt32)(value); err != nil {
			return err
		}
		return p.claim(value, claim{fmt.Sprint("pool ", len(p.config.AWS.Pools), q.GetRegion()), "quota", code})
	})
}
