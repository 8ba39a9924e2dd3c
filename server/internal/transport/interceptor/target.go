package interceptor

import (
	"regexp"
	"strings"

	pb "github.com/purser/purser/proto/purser/v1"
)

// plainName leaves out a key or a token that was pasted into the wrong flag.
var plainName = regexp.MustCompile(`^[A-Za-z0-9._/=!,() -]{1,128}$`)

// target says what a request is aimed at. It has no id that the caller makes up, so that repeats fold.
func target(request any) string {
	var parts []string
	add := func(kind, name string) {
		if plainName.MatchString(name) {
			parts = append(parts, kind+" "+name)
		}
	}
	switch r := request.(type) {
	case *pb.CreateCampaignRequest:
		add("clusters", r.GetRequest().GetSelector())
		add("class", r.GetRequest().GetSignerClass())
	case *pb.CreateClaimRequest:
		add("pool", r.GetPool())
		add("Secret", r.GetAccess().GetSecret())
	case interface {
		GetCluster() string
		GetSignerClass() string
	}:
		add("cluster", r.GetCluster())
		add("class", r.GetSignerClass())
	case interface{ GetId() string }:
		add("id", r.GetId())
	}
	return strings.Join(parts, ", ")
}
