package accountfile

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/purser/purser/fsm/account"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/files/yamlread"
)

const (
	maxObjectSize = 256 << 10
	// lastApplied is kubectl's copy of an earlier version of the object.
	lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
)

func text(into *string) yamlread.Reader { return yamlread.Text(into, nil) }

// readAccount refuses unknown fields, since an import would lose them.
func readAccount(v yamlread.Value) (*pb.Account, error) {
	up := &pb.UpstreamFields{State: new("")}
	a := &pb.Account{Upstream: up}
	err := v.Mapping(yamlread.Keys{
		"apiVersion": yamlread.Skip, "kind": yamlread.Skip, "metadata": metadata(a), "spec": spec(a), "status": status(a),
	})
	if err != nil {
		return nil, err
	}
	if up.GetClaimLink() != "" {
		a.Claim = claimID(up.GetClaimLinkNamespace(), up.GetClaimLink())
	} else if up.GetClaimed() {
		a.Claim = a.GetId()
	}
	state, known := account.StateOfImport(up.GetState(), a.GetClaim() != "")
	a.State, a.IamUserId = string(state), up.GetLabels()[account.UserIDLabel]
	mayLackID := state == account.Requested || state == account.Creating || state == account.Failed
	switch {
	case a.GetId() == "":
		return nil, v.Errorf("metadata.name is required")
	case !v.Field("spec").Given():
		return nil, v.Errorf("spec is required; if the file was cut short, save it again")
	case !known:
		return nil, v.Field("status", "state").Errorf("%.60q is not a state of an Account", up.GetState())
	case a.GetAwsAccountId() == "" && (!mayLackID || account.Customer(a)):
		return nil, v.Errorf("spec.awsAccountID is required for an account that is %s, or a customer's", state)
	case !tagPattern.MatchString(up.GetAnnotations()[account.TagAnnotation]):
		tag := v.Field("metadata", "annotations", account.TagAnnotation)
		return nil, tag.Errorf("must be the value of the account's tag purser/claim")
	case proto.Size(a) > maxObjectSize:
		return nil, v.Errorf("it is larger than %d KiB, the limit for one object", maxObjectSize>>10)
	}
	up.Digest = digest(a)
	return a, nil
}

func mapping(keys yamlread.Keys) yamlread.Reader {
	return func(v yamlread.Value) error { return v.Mapping(keys) }
}

func timestamp(into **timestamppb.Timestamp) yamlread.Reader {
	return yamlread.Parsed(into, func(s string) (*timestamppb.Timestamp, error) {
		t, err := time.Parse(time.RFC3339, strings.Replace(s, " ", "T", 1)) // as some YAML libraries write it
		if err != nil || !timestamppb.New(t).IsValid() {
			return nil, errors.New("must be a time with its zone, such as 2030-01-31T09:00:00Z")
		}
		return timestamppb.New(t), nil
	})
}

func optional[T bool | int64](into **T, read func(*T) yamlread.Reader) yamlread.Reader {
	return func(v yamlread.Value) error {
		*into = new(T)
		return read(*into)(v)
	}
}

func count(into *int64) yamlread.Reader { return yamlread.Integer(into, 0, math.MaxInt64) }

func textsByKey(into *map[string]string, check func(string) string) yamlread.Reader {
	return func(v yamlread.Value) error {
		*into = map[string]string{}
		return v.Entries(func(key string, _, item yamlread.Value) error {
			if key != lastApplied {
				(*into)[key] = item.String()
			}
			return yamlread.Text(new(string), check)(item)
		})
	}
}

func metadata(a *pb.Account) yamlread.Reader {
	up := a.GetUpstream()
	return mapping(yamlread.Keys{
		"name":                       yamlread.Text(&a.Id, checkName),
		"namespace":                  yamlread.Text(&up.Namespace, orEmpty(checkNamespace)),
		"uid":                        text(&up.Uid),
		"resourceVersion":            text(&up.ResourceVersion),
		"generation":                 count(&up.Generation),
		"creationTimestamp":          timestamp(&up.CreationTime),
		"deletionTimestamp":          timestamp(&a.DeletionTime),
		"deletionGracePeriodSeconds": optional(&up.DeletionGracePeriodSeconds, count),
		"labels":                     textsByKey(&up.Labels, checkLabel),
		"annotations":                textsByKey(&up.Annotations, nil),
		"finalizers":                 yamlread.Texts(&up.Finalizers, nil),
		"ownerReferences": yamlread.Each(func(v yamlread.Value) error {
			o := &pb.OwnerReference{}
			up.Owners = append(up.Owners, o)
			return v.Mapping(yamlread.Keys{
				"apiVersion": text(&o.ApiVersion), "kind": text(&o.Kind), "name": text(&o.Name), "uid": text(&o.Uid),
				"controller":         optional(&o.Controller, yamlread.Boolean),
				"blockOwnerDeletion": optional(&o.BlockOwnerDeletion, yamlread.Boolean),
			})
		}),
		// These mean something only to the API server that wrote them.
		"managedFields": yamlread.Skip, "selfLink": yamlread.Skip, "generateName": yamlread.Skip,
	})
}

func spec(a *pb.Account) yamlread.Reader {
	up := a.GetUpstream()
	return mapping(yamlread.Keys{
		"accountPool":           text(&a.Pool),
		"awsAccountID":          yamlread.Text(&a.AwsAccountId, orEmpty(CheckAccountID)),
		"byoc":                  yamlread.Boolean(&a.Byoc),
		"manualSTSMode":         yamlread.Boolean(&a.Sts),
		"claimLink":             yamlread.Text(&up.ClaimLink, orEmpty(checkLink)),
		"claimLinkNamespace":    yamlread.Text(&up.ClaimLinkNamespace, orEmpty(checkNamespace)),
		"iamUserSecret":         yamlread.Text(&up.IamUserSecret, orEmpty(checkName)),
		"legalEntity":           mapping(yamlread.Keys{"id": text(&a.LegalEntity), "name": text(&a.LegalEntityName)}),
		"globalServiceQuotas":   quotasOf(&a.WantedQuotas, ""),
		"regionalServiceQuotas": regionalQuotas(&a.WantedQuotas),
	})
}

func status(a *pb.Account) yamlread.Reader {
	up := a.GetUpstream()
	return mapping(yamlread.Keys{
		"state":                    text(up.State),
		"claimed":                  yamlread.Boolean(&up.Claimed),
		"reused":                   yamlread.Boolean(&a.Reused),
		"rotateCredentials":        yamlread.Boolean(&a.RotateCredentials),
		"rotateConsoleCredentials": yamlread.Boolean(&a.RotateConsoleCredentials),
		"supportCaseID":            text(&a.SupportCaseId),
		"globalServiceQuotas":      quotasOf(&a.Quotas, ""),
		"regionalServiceQuotas":    regionalQuotas(&a.Quotas),
		"conditions": yamlread.Each(func(v yamlread.Value) error {
			c := &pb.Condition{}
			a.Conditions = append(a.Conditions, c)
			return v.Mapping(yamlread.Keys{
				"type": text(&c.Type), "status": text(&c.Status), "reason": text(&c.Reason), "message": text(&c.Message),
				"lastProbeTime": timestamp(&c.LastProbeTime), "lastTransitionTime": timestamp(&c.LastTransitionTime),
			})
		}),
		"optInRegions": perRegion(func(region string, v yamlread.Value) error {
			r := &pb.RegionRequest{Region: region}
			a.OptInRegions = append(a.OptInRegions, r)
			slices.SortFunc(a.OptInRegions, func(a, b *pb.RegionRequest) int { return cmp.Compare(a.Region, b.Region) })
			statuses := yamlread.OneOf(account.ToDo, account.RegionEnabling, account.RegionEnabled, account.ManualAction)
			return v.Mapping(yamlread.Keys{"status": yamlread.Text(&r.Status, orEmpty(statuses))})
		}),
	})
}

// maxEntries is far above AWS's number of regions, and of quotas in one account.
const maxEntries = 1000

func perRegion(read func(region string, v yamlread.Value) error) yamlread.Reader {
	return func(v yamlread.Value) error {
		var regions int
		return v.Entries(func(region string, regionAt, item yamlread.Value) error {
			if problem := CheckRegion(region); problem != "" && region != account.AllRegions {
				return regionAt.Errorf("each key %s", problem)
			}
			if regions++; regions > maxEntries {
				return regionAt.Errorf("there are more than %d regions", maxEntries)
			}
			return read(region, item)
		})
	}
}

func regionalQuotas(into *[]*pb.Quota) yamlread.Reader {
	return perRegion(func(region string, v yamlread.Value) error { return quotasOf(into, region)(v) })
}

func quotasOf(into *[]*pb.Quota, region string) yamlread.Reader {
	statuses := orEmpty(yamlread.OneOf(
		account.ToDo, account.QuotaInProgress, account.QuotaCompleted, account.QuotaDenied, account.ManualAction))
	return func(v yamlread.Value) error {
		defer func() { account.SortQuotas(*into) }()
		return v.Entries(func(code string, codeAt, item yamlread.Value) error {
			q := &pb.Quota{Region: region, Code: code}
			if *into = append(*into, q); len(*into) > maxEntries {
				return codeAt.Errorf("there are more than %d quotas", maxEntries)
			}
			return item.Mapping(yamlread.Keys{"status": yamlread.Text(&q.Status, statuses), "value": count(&q.Value)})
		})
	}
}
