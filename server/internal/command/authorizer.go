package command

import (
	"context"
	"path"
	"regexp"
	"strings"

	"github.com/purser/purser/fsm/accesslog"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command/apierr"
)

// Authorizer checks each API call against the rule of its method, and records denied writes.
type Authorizer struct {
	Policy *auth.Policy
	Rules  auth.Rules
	// RecordDenial cannot fail, since no verdict depends on the log.
	RecordDenial func(context.Context, *pb.Record)
	// CatchUp, if set, reads what other replicas have appended, so that a caller reads its own writes.
	CatchUp func(context.Context) error
}

// Call runs handle with the caller's rights in its context, if the caller's roles allow the method.
// It also records a denial that handle returns. request is nil for a streaming method.
func (a *Authorizer) Call(ctx context.Context, caller auth.Caller, method string, request any,
	handle func(context.Context) error) error {
	rule := a.Rules[method]
	rights, err := a.Policy.Judge(caller, method, rule)
	if err == nil && a.CatchUp != nil && !rule.Stateless {
		if err := a.CatchUp(ctx); err != nil {
			return apierr.OfLog(err)
		}
		rights, err = a.Policy.Judge(caller, method, rule) // another replica may have removed a grant
	}
	if err == nil {
		err = handle(auth.With(ctx, rights))
	}
	if err != nil && rule.Writes && auth.IsDenial(err) {
		denial := accesslog.Deny(path.Base(method), describeTarget(rule, request))
		denial.Actor = caller.Actor
		a.RecordDenial(ctx, denial)
	}
	return err
}

// Recheck returns an error if a call that is under way has lost a grant that it began with. ctx is the one from Call.
func (a *Authorizer) Recheck(ctx context.Context, caller auth.Caller, method string) error {
	now, err := a.Policy.Judge(caller, method, a.Rules[method])
	if err == nil && !now.May.Includes(auth.From(ctx).May) {
		return apierr.GrantsChanged.Errorf("your grants have changed: call again")
	}
	return err
}

// plainName keeps out of the log a key or a token that was pasted into the wrong flag.
var plainName = regexp.MustCompile(`^[A-Za-z0-9._/=!,() -]{1,128}$`)

func describeTarget(rule auth.Rule, request any) string {
	var targets []auth.Target
	if rule.Targets != nil {
		targets = rule.Targets(request)
	} else if r, ok := request.(interface{ GetId() string }); ok {
		targets = []auth.Target{{Kind: "id", Name: r.GetId()}}
	}
	var parts []string
	for _, target := range targets {
		if plainName.MatchString(target.Name) {
			parts = append(parts, target.Kind+" "+target.Name)
		}
	}
	return strings.Join(parts, ", ")
}
