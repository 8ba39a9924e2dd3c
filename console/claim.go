package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/purser/purser/fsm"
	"github.com/purser/purser/fsm/claim"
	pb "github.com/purser/purser/proto/purser/v1"
)

func timeLeft(c *pb.Claim) cell {
	switch left := time.Until(c.GetExpireTime().AsTime()); {
	case fsm.In(c, claim.Releasing, claim.Released):
		return cell{}
	case c.GetExpireTime() == nil && c.GetTtl() == nil:
		return text("no limit")
	case c.GetExpireTime() == nil:
		return text(roughly(c.GetTtl().AsDuration()) + ", once it is Ready")
	case left <= 0:
		return cell{Text: "none", Hint: "since " + stamp(c.GetExpireTime())}
	default:
		return cell{Text: roughly(left), Hint: "until " + stamp(c.GetExpireTime())}
	}
}

func (v *visit) claim(id string) (*pb.Claim, error) {
	return v.claims.GetClaim(v.ctx, &pb.GetClaimRequest{Id: id})
}

func claimPage(v *visit) (*page, error) {
	c, err := v.claim(v.id())
	records, recordsErr := v.records(claim.Machine.Stream(v.id()))
	if err := cmp.Or(err, recordsErr); err != nil {
		return nil, err
	}
	p := objectPage(claim.Machine, c.GetId(), c.GetState(), sentence(c.GetMessage()))
	if p.Section = "/account"; c.GetUnclean() {
		p.Lead, p.Tone = p.Lead+" The tenant's access or resources may remain.", bad
	} else if c.GetWarning() != "" && fsm.In(c, claim.Ready) {
		p.Lead, p.Tone = sentence(c.GetWarning()), warning
	}
	p.offer(v.hasClaims() && fsm.In(c, claim.Ready) && c.GetExpireTime() != nil,
		actionButton("Extend", "extend-claim", c.GetId(), ""))
	p.offer(v.hasClaims() && !fsm.In(c, claim.Releasing, claim.Released),
		actionButton("Release", "release-claim", c.GetId(), destructive))
	p.add(waitCard(c.GetWait()), v.claimCard(c), timelineCard(records))
	return p, nil
}

func (v *visit) claimCard(c *pb.Claim) *card {
	about, held := &card{Title: "Claim"}, text(c.GetAccount())
	if v.seesAccounts() {
		held = linkTo("account", c.GetAccount())
	}
	about.field("Time left", timeLeft(c))
	about.field("Account", held)
	about.field("AWS account", code(c.GetAwsAccountId()))
	about.field("Pool", text(c.GetPool()))
	about.field("Legal entity", text(c.GetLegalEntity()))
	about.field("Secret", code(c.GetAccess().GetSecret()))
	about.field("STS role", code(c.GetAccess().GetStsRoleArn()))
	about.field("Requested by", actorCell(c.GetRequester()))
	about.field("Requested", timeCell(c.GetCreateTime()))
	return about
}

func resourceCells(r *pb.AwsResource) []cell {
	return []cell{text(r.GetKind()), text(cmp.Or(r.GetRegion(), "global")), code(cmp.Or(r.GetName(), r.GetId()))}
}

var releaseClaimAction = action{role: claimant,
	prepare: func(v *visit) (*plan, error) {
		id := v.value("id")
		preview, err := v.claims.PreviewRelease(v.ctx, &pb.PreviewReleaseRequest{Id: id})
		fates := &card{Title: "Resources", Empty: "No resource is listed.", Table: tableOf(preview.GetResources(),
			[]string{"Fate", "Kind", "Region", "Name", "Why"}, func(f *pb.ResourceFate) []cell {
				return slices.Concat([]cell{stateCell(f.GetFate())}, resourceCells(f.GetResource()), []cell{text(f.GetReason())})
			})}
		if preview.GetOmitted() > 0 {
			fates.Note = fmt.Sprintf("%d more are not shown.", preview.GetOmitted())
		}
		return &plan{
			title: "Release claim " + id, submit: "Release the claim", subject: pathOf("claim", id),
			command: "purser claim release " + id,
			lead:    "The tenant loses access. An account from a pool is wiped, which cannot be undone.",
			cards: []*card{
				{Title: "The list is not complete", Tone: bad, Lines: preview.GetFailures()},
				{Title: "What would happen", Lines: preview.GetNotes()}, fates,
			},
		}, err
	},
	run: func(v *visit) (string, error) {
		c, err := v.claims.ReleaseClaim(v.ctx, &pb.ReleaseClaimRequest{Id: v.value("id"), Reason: v.reason()})
		return pathOf("claim", c.GetId()), err
	},
}

var extendClaimAction = action{role: claimant, harmless: true,
	prepare: func(v *visit) (*plan, error) {
		c, err := v.claim(v.value("id"))
		return &plan{
			title: "Extend claim " + c.GetId(), submit: "Extend the claim", subject: pathOf("claim", c.GetId()),
			lead: "The claim is released, and its account wiped, at the new time.", cards: []*card{v.claimCard(c)},
			command: "purser claim extend " + c.GetId() + " --ttl DURATION",
			inputs:  []input{{Name: "ttl", Label: "Time left, from now", Value: v.value("ttl"), Example: "72h", Required: true}},
		}, err
	},
	run: func(v *visit) (string, error) {
		ttl, err := time.ParseDuration(strings.TrimSpace(v.value("ttl")))
		if err != nil {
			return "", invalidf("use a duration in s, m or h, such as 72h")
		}
		c, err := v.claims.ExtendClaim(v.ctx, &pb.ExtendClaimRequest{Id: v.value("id"), Ttl: durationpb.New(ttl)})
		return pathOf("claim", c.GetId()), err
	},
}
