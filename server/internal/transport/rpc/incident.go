package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/block"
	"github.com/purser/purser/fsm/incident"
	"github.com/purser/purser/fsm/revocation"
	"github.com/purser/purser/fsm/rotation"
	pb "github.com/purser/purser/proto/purser/v1"
	"github.com/purser/purser/server/internal/auth"
	"github.com/purser/purser/server/internal/command"
	"github.com/purser/purser/server/internal/command/apierr"
	"github.com/purser/purser/server/internal/controller/clusters"
	"github.com/purser/purser/server/internal/projection"
)

type incidentService struct {
	pb.UnimplementedIncidentServiceServer
	*API
}

func newIncidentService(a *API) Service {
	writes := auth.Rule{Roles: auth.Operators, Writes: true}
	create := auth.Rule{Roles: auth.Operators, Writes: true, Targets: func(any) []auth.Target { return nil }}
	return Service{Desc: &pb.IncidentService_ServiceDesc, Server: a.Incidents(), Rules: auth.Rules{
		pb.IncidentService_GetIncident_FullMethodName:       {Roles: auth.Viewers},
		pb.IncidentService_ListIncidents_FullMethodName:     {Roles: auth.Viewers},
		pb.IncidentService_GetIncidentReport_FullMethodName: {Roles: auth.Viewers},
		pb.IncidentService_ListTokenKeys_FullMethodName:     {Roles: auth.Operators},
		pb.IncidentService_ListTrialServers_FullMethodName:  {Roles: auth.Operators},
		pb.IncidentService_CreateIncident_FullMethodName:    create,
		pb.IncidentService_RecordTrials_FullMethodName:      writes,
		pb.IncidentService_CloseIncident_FullMethodName:     writes,
	}, Scope: command.ScopeOf(a.coversIncident)}
}

// coversIncident leaves an incident that concerns no cluster to its requester.
func (a *API) coversIncident(reach auth.Reach, i *pb.Incident) bool {
	names := incident.Clusters(i)
	outside := func(name string) bool { return !a.coversCluster(reach, name) }
	return !slices.ContainsFunc(names, outside) && (len(names) > 0 || reach.IsOf(i.GetRequester()))
}

// Incidents returns the incident service.
func (a *API) Incidents() pb.IncidentServiceServer { return incidentService{API: a} }

func (s incidentService) CreateIncident(ctx context.Context, req *pb.CreateIncidentRequest) (*pb.Incident, error) {
	id := req.GetId()
	if id == "" {
		id = s.NewID()
	}
	leaks, err := s.checkLeaks(ctx, req.GetCredentials())
	if err := cmp.Or(checkID(id), CheckReason(req.GetReason()), err); err != nil {
		return nil, err
	}
	var mayRotate auth.Reach
	if rights := s.Rights(ctx); req.GetRotateCa() {
		var isAdmin bool
		if mayRotate, isAdmin = rights.May.OfAdmin(); !isAdmin {
			return nil, auth.Forbid(rights.Actor, "replacing a cluster's own CA needs the role admin")
		}
	}
	var found *findings
	// plan reads the clusters once, however often the log makes it decide again.
	plan := func(view *projection.View) (*pb.Incident, events, error) {
		if found == nil {
			if found, err = s.investigate(ctx, leaks); err != nil {
				return nil, nil, err
			}
			for _, c := range found.evidence.Clusters {
				c.MayRotate = s.coversCluster(mayRotate, c.Specs[0].Cluster)
			}
		}
		log := &clusters.Log{Ctx: ctx, Projection: s.Projection, View: view}
		i := &pb.Incident{Id: id, State: string(incident.Open), Reason: req.GetReason(), Notes: found.notes}
		for _, leak := range found.evidence.Leaks {
			i.Credentials = append(i.Credentials, leak.LeakedCredential)
		}
		found.evidence.Log, found.evidence.Now = log, s.Now()
		// The first plan asks the clusters, which takes time. Another incident may replace a leaf meanwhile.
		incident.Plan(found.evidence)
		for _, c := range found.evidence.Clusters {
			for index, spec := range c.Specs {
				c.Classes[index] = s.class(spec.Cluster, spec.Name)
			}
		}
		steps := incident.Plan(found.evidence)
		if !req.GetValidateOnly() {
			i.Notes = found.loggedNotes(steps)
		}
		records := incident.Start(i, steps, log)
		return i, records, log.Err
	}
	if req.GetValidateOnly() {
		find := func(_ context.Context, view *projection.View, _ string) (*pb.Incident, error) {
			i, _, err := plan(view)
			return i, err
		}
		i, err := command.Get(ctx, s.Dispatcher, find, id)
		s.previewRotations(ctx, i)
		return i, err
	}
	asked := &pb.HeldIncident{RotateCa: req.GetRotateCa()}
	for _, leak := range leaks {
		asked.Credentials = append(asked.Credentials, leak.LeakedCredential)
	}
	ctx = creating(ctx, req,
		&pb.HeldRequest{Id: id, Reason: req.GetReason(), Kind: &pb.HeldRequest_Contain{Contain: asked}})
	return Create(ctx, s.API, command.Creation[*pb.Incident]{
		Machine: incident.Machine, ID: id, Find: s.findIncident,
		Same: func(existing *pb.Incident) error { return sameIncident(existing, req) },
		Decide: func(view *projection.View) (events, error) {
			_, records, err := plan(view)
			return records, err
		},
	})
}

// previewRotations marks each planned rotation that would be rejected. i may be nil.
func (s incidentService) previewRotations(ctx context.Context, i *pb.Incident) {
	for _, r := range i.GetRemedies() {
		cluster, exists := s.Fleet.Cluster(r.GetCluster()),
			s.Projection.Peek(rotation.Machine.Stream(r.GetObject())).Version > 0
		if r.GetKind() != pb.Remedy_KIND_ROTATE || cluster == nil || exists {
			continue
		}
		if found := s.preflight(ctx, cluster, r.GetCaKeyId()); found.Plan == nil {
			r.State, r.Message = incident.NeedsPerson, "The rotation would be rejected: "+cmp.Or(found.Rejection, found.Doubt)
		}
	}
}

func sameIncident(i *pb.Incident, req *pb.CreateIncidentRequest) error {
	same := func(a, b *pb.LeakedCredential) bool {
		return a.GetKind() == b.GetKind() && incident.Identity(a) == incident.Identity(b)
	}
	rotates := slices.ContainsFunc(i.GetRemedies(),
		func(r *pb.Remedy) bool { return r.GetKind() == pb.Remedy_KIND_ROTATE })
	if req.GetRotateCa() && !rotates && len(incident.In(i, incident.NeedsPerson)) > 0 {
		return apierr.IDReused.Errorf("incident %q exists, and has no rotation: choose another id", i.GetId())
	}
	if i.GetReason() == req.GetReason() && slices.EqualFunc(i.GetCredentials(), req.GetCredentials(), same) {
		return nil
	}
	return apierr.IDReused.Errorf("incident %q exists, and has other credentials or another reason: "+
		"choose another id, or repeat that request exactly", i.GetId())
}

func (a *API) findIncident(ctx context.Context, view *projection.View, id string) (*pb.Incident, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	return command.Find[*pb.Incident](ctx, a.Dispatcher, view, incident.Machine.Stream(id), func() error {
		return apierr.UnknownIncident.Errorf("there is no incident %q: see purser incident list", id)
	})
}

func (s incidentService) GetIncident(ctx context.Context, req *pb.GetIncidentRequest) (*pb.Incident, error) {
	return command.Get(ctx, s.Dispatcher, s.findIncident, req.GetId())
}

func (s incidentService) ListIncidents(ctx context.Context,
	req *pb.ListIncidentsRequest) (*pb.ListIncidentsResponse, error) {
	q := query[*pb.Incident]{machine: incident.Machine, state: req.GetState(), newestFirst: true}
	incidents, next, err := q.list(ctx, s.API, req)
	if err != nil {
		return nil, err
	}
	return &pb.ListIncidentsResponse{Incidents: incidents, NextPageToken: next}, nil
}

func (s incidentService) RecordTrials(ctx context.Context, req *pb.RecordTrialsRequest) (*pb.Incident, error) {
	const maxTrials, maxAddress = 5000, 300
	return update(ctx, s.API, s.findIncident, req, func(_ *projection.View, i *pb.Incident) (events, error) {
		unfit := func(t *pb.Trial) bool {
			return int(t.GetCredential()) >= len(i.GetCredentials()) || !loggable(t.GetAddress(), maxAddress) ||
				!slices.Contains(incident.Clusters(i), t.GetCluster())
		}
		switch trials := req.GetTrials(); {
		case fsm.In(i, incident.Closed):
			return nil, apierr.AlreadyFinished.Errorf("incident %q is closed", i.GetId())
		case len(trials) == 0 || len(trials) > maxTrials || slices.ContainsFunc(trials, unfit):
			return nil, invalidf("give 1 to %d trials, each with a credential and a cluster of the incident, and an address",
				maxTrials)
		}
		return incident.Try(i, req.GetTrials()), nil
	})
}

func (s incidentService) CloseIncident(ctx context.Context, req *pb.CloseIncidentRequest) (*pb.Incident, error) {
	if strings.TrimSpace(req.GetReason()) == "" {
		return nil, invalidf("a reason is required to close an incident: say what was done")
	}
	return update(ctx, s.API, s.findIncident, req, func(_ *projection.View, i *pb.Incident) (events, error) {
		return incident.Close(i, req.GetReason()), nil
	})
}

func (s incidentService) GetIncidentReport(ctx context.Context,
	req *pb.GetIncidentReportRequest) (*pb.IncidentReport, error) {
	i, err := command.Get(ctx, s.Dispatcher, s.findIncident, req.GetId())
	if err != nil {
		return nil, err
	}
	report, streams := &pb.IncidentReport{Incident: i}, []string{incident.Machine.Stream(i.GetId())}
	for _, r := range i.GetRemedies() {
		stream := block.Machine.Stream(r.GetObject())
		if r.GetKind() == pb.Remedy_KIND_REVOKE {
			stream = revocation.Machine.Stream(r.GetObject())
		} else if r.GetKind() == pb.Remedy_KIND_ROTATE {
			stream = rotation.Machine.Stream(r.GetObject())
		}
		if r.GetObject() != "" && r.GetKind() != pb.Remedy_KIND_EARLIER_INCIDENT && !slices.Contains(streams, stream) {
			streams = append(streams, stream)
		}
	}
	for _, name := range streams {
		if err := s.addToReport(ctx, report, name); err != nil {
			return nil, apierr.OfLog(err)
		}
	}
	slices.SortFunc(report.GetTimeline(), func(a, b *pb.TimelineEntry) int {
		return cmp.Compare(a.GetRecord().GetSeq(), b.GetRecord().GetSeq())
	})
	return report, nil
}

func (s incidentService) addToReport(ctx context.Context, report *pb.IncidentReport, name string) error {
	stream, err := s.Projection.Get(ctx, name)
	if err != nil {
		return err
	}
	switch state := stream.Snapshot.(type) {
	case *pb.Block:
		report.Blocks = append(report.Blocks, state)
	case *pb.Revocation:
		report.Revocations = append(report.Revocations, state)
	case *pb.Rotation:
		report.Rotations = append(report.Rotations, state)
	}
	for stored, err := range s.Projection.History(ctx, name, 0, false) {
		if err != nil {
			return err
		}
		entry := &pb.TimelineEntry{Record: proto.CloneOf(stored.Record)}
		entry.Description, entry.Record.Payload = s.Projection.Catalog().Describe(stored.Record), nil
		report.Timeline = append(report.Timeline, entry)
	}
	return nil
}
