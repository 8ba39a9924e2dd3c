package config

import (
	"cmp"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm/class"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/files/yamlread"
)

// memberKeys reads the keys that only a member's grant has.
func memberKeys(g *pb.Grant, maxTTL *time.Duration) yamlread.Keys {
	return yamlread.Keys{
		"classes":          set(&g.Classes, checkHolder),
		"kubernetesGroups": set(&g.KubernetesGroups, checkKubernetesGroup),
		"maxTTL":           yamlread.Duration(maxTTL, time.Second, class.MaxTTL),
	}
}

func checkKubernetesGroup(group string) string {
	if strings.HasPrefix(group, "purser:") {
		return "groups that start with purser: are Purser's own: choose another"
	}
	return checkHolder(group)
}

// finishMember checks the keys of memberKeys against the grant's role.
func finishMember(v yamlread.Value, g *pb.Grant, maxTTL time.Duration) error {
	switch given := v.Field("classes").Given() || v.Field("kubernetesGroups").Given() || v.Field("maxTTL").Given(); {
	case g.GetRole() != auth.Member && given:
		return v.Errorf("classes, kubernetesGroups and maxTTL limit only a member: take them out")
	case g.GetRole() != auth.Member:
		return nil
	case len(g.GetClasses()) == 0:
		return v.Errorf("a member needs classes: it gets credentials only of those signer classes")
	case len(g.GetKubernetesGroups()) > class.MaxGroups:
		return v.Errorf("a credential has at most %d groups: take some out of kubernetesGroups", class.MaxGroups)
	}
	g.MaxTtl = durationpb.New(cmp.Or(maxTTL, class.DefaultTTL))
	return nil
}
