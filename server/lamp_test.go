package server

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/purser/purser/fsm/catalog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/config"
	"github.com/purser/purser/server/internal/controller"
	"github.com/purser/purser/server/internal/controller/accounts"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
	"github.com/purser/purser/server/internal/testdata/lamp"
	"github.com/purser/purser/server/internal/transport/rpc"
	"github.com/purser/purser/store/memory"
)

func TestANewMachineOnlyNeedsToBeRegistered(t *testing.T) {
	// A real machine has these two entries in fsm/catalog and in rpc.Services.
	machines := append(catalog.All(), lamp.Lifecycle)
	services := append(slices.Clone(rpc.Services), lamp.NewService)

	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	p, err := projection.Open(t.Context(), memory.New("test"), machines, time.Now, nil)
	must(err)
	c := controller.New(p, accounts.Env{}, time.Now, zerolog.Nop())
	for _, name := range []string{"dev", "prod"} {
		c.Add(&clusters.Cluster{Name: name, Labels: labels.Set{"env": name}})
	}
	s := &service{Options: Options{Log: zerolog.Nop()}, config: &config.Config{Access: []*pb.Grant{
		{Role: "viewer", Users: []string{"vera"}},
		{Role: "operator", Users: []string{"olga"}},
		{Role: "operator", Users: []string{"dana"}, ClusterSelector: "env=dev"},
	}}}
	api, interceptor, stop := s.startAPI(t.Context(), c, nil, services)
	t.Cleanup(stop)
	interceptor.Authenticate = func(ctx context.Context) (auth.Caller, error) {
		name := metadata.ValueFromIncomingContext(ctx, "user")[0]
		return auth.Caller{Actor: &pb.Actor{Kind: pb.Actor_KIND_TOKEN, Name: name}}, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	stopped := make(chan error)
	go func() { stopped <- serveAPI(t.Context(), listener, api, interceptor.Options(t.Context())) }()
	t.Cleanup(func() { must(<-stopped) })
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	must(err)
	t.Cleanup(func() { must(conn.Close()) })
	as := func(user string) context.Context { return metadata.AppendToOutgoingContext(t.Context(), "user", user) }

	for _, call := range []struct {
		user, id string
		code     codes.Code
		repeat   bool
	}{
		{"vera", "prod", codes.PermissionDenied, false},
		{"olga", "prod", codes.OK, false},
		{"olga", "prod", codes.OK, true},
		{"dana", "prod", codes.NotFound, false},
		{"dana", "dev", codes.OK, false},
	} {
		var header metadata.MD
		request := &lamp.LightLampRequest{Id: call.id}
		got, err := lamp.NewLampServiceClient(conn).LightLamp(as(call.user), request, grpc.Header(&header))
		repeat := len(header.Get(pb.RepeatHeader)) > 0
		if status.Code(err) != call.code || repeat != call.repeat || err == nil && got.GetState() != "Lit" {
			t.Errorf("%+v gives %v, %v, repeat %t", call, got, err, repeat)
		}
	}

	for user, want := range map[string][]string{
		"vera": {"vera deny id prod", "olga light lamp/prod", "dana deny id prod", "dana light lamp/dev"},
		"dana": {"dana light lamp/dev"},
	} {
		history, err := pb.NewHistoryServiceClient(conn).ListHistory(as(user), &pb.ListHistoryRequest{})
		must(err)
		var got []string
		for _, r := range history.GetRecords() {
			switch actor := r.GetActor().GetName(); r.GetEvent() {
			case "light":
				got = append(got, fmt.Sprint(actor, " light ", r.GetStream()))
			case "deny":
				got = append(got, fmt.Sprint(actor, " deny ", r.GetAccess().GetTarget()))
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s reads %q, want %q", user, got, want)
		}
	}

	scrape := httptest.NewRecorder()
	s.metrics.Handler().ServeHTTP(scrape, httptest.NewRequest("GET", "/metrics", nil))
	for _, line := range []string{
		`purser_streams{machine="lamp",state="Lit"} 2`,
		`purser_grpc_calls_total{code="OK",method="LightLamp"} 3`,
		`purser_grpc_calls_total{code="PermissionDenied",method="LightLamp"} 1`,
	} {
		if !strings.Contains(scrape.Body.String(), line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
}
