package account

import (
	"fmt"
	"slices"
	"strings"

	"github.com/purser/purser/fsm/words"
	pb "github.com/purser/purser/proto/purser/v1"
)

// KeepRule names resources that cleaning leaves alone.
type KeepRule struct {
	// Name matches a resource's name or id. In it, * stands for any text.
	Kind, Name string
}

// defaultKeep has what Control Tower, StackSets and IAM Identity Center deploy. What belongs to a stack stays with it.
var defaultKeep = []KeepRule{
	{KindRole, "AWSControlTowerExecution"}, {KindRole, "aws-controltower-*"},
	{KindRole, "AWSCloudFormationStackSetExecutionRole"}, {KindRole, "stacksets-exec-*"},
	{KindSAMLProvider, "*/AWSSSO_*_DO_NOT_DELETE"}, {KindStack, "StackSet-*"},
}

// DefaultKeep returns the rules that apply beside the config's.
func DefaultKeep() []KeepRule { return slices.Clone(defaultKeep) }

func matchesAny(rules []KeepRule, r *pb.AwsResource) bool {
	return slices.ContainsFunc(rules, func(rule KeepRule) bool {
		return rule.Kind == r.GetKind() && (glob(rule.Name, r.GetId()) || r.GetName() != "" && glob(rule.Name, r.GetName()))
	})
}

// glob is not path.Match, whose * stops at the slashes of ARNs, parameters and log groups.
func glob(pattern, text string) bool {
	parts := strings.Split(pattern, "*")
	text, ok := strings.CutPrefix(text, parts[0])
	if len(parts) == 1 {
		return ok && text == ""
	}
	for _, part := range parts[1 : len(parts)-1] {
		_, rest, found := strings.Cut(text, part)
		text, ok = rest, ok && found
	}
	return ok && strings.HasSuffix(text, parts[len(parts)-1])
}

// ResolveKeep checks the rules' kinds. A kind may have its service in front, as in iam-role or s3-bucket.
func (s *Settings) ResolveKeep(kinds []Kind) error {
	for i, rule := range s.Keep {
		at := slices.IndexFunc(kinds, func(k Kind) bool { return rule.Kind == k.Name || rule.Kind == k.Service+"-"+k.Name })
		if at < 0 {
			return fmt.Errorf("aws.keep[%d]: there is no kind %.60q: the kinds are %s", i, rule.Kind,
				words.Join(kinds, ", ", func(k Kind) string { return k.Name }))
		}
		s.Keep[i].Kind = kinds[at].Name
	}
	return nil
}
