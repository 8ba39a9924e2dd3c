package aws

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/purser/purser/adapters/aws"
	"github.com/purser/purser/adapters/provisioning"
	pb "github.com/purser/purser/proto/purser/v1"
)

// This file has what AWS does to a sweeper, and moto does not.

func ec2OK(body string) reply { return ok("<Response>" + body + "</Response>") }

func ec2Fails(code string) reply {
	return reply{status: 400, body: "<Response><Errors><Error><Code>" + code + "</Code></Error></Errors></Response>"}
}

func queryOK(action, body string) reply {
	return ok(fmt.Sprintf("<%sResponse><%[1]sResult>%s</%[1]sResult></%[1]sResponse>", action, body))
}

func queryFails(code, message string) reply {
	return reply{status: 400,
		body: "<ErrorResponse><Error><Code>" + code + "</Code><Message>" + message + "</Message></Error></ErrorResponse>"}
}

func (w *wire) listed(kind string) (ids []string) {
	w.t.Helper()
	for _, item := range got(w.member.List(w.ctx, "eu-west-1", kind))(w.contract) {
		ids = append(ids, item.GetId()+map[bool]string{true: " removing"}[item.Removing])
	}
	return ids
}

func (w *wire) remove(kind, id string) error {
	return w.member.Remove(w.ctx, &pb.AwsResource{Kind: kind, Region: "eu-west-1", Id: id, Name: id})
}

func (w *wire) operations() (all []string) {
	for _, r := range w.requests {
		all = append(all, r.operation)
	}
	return all
}

func TestEC2ListingsArePagedAndShowManagedResources(t *testing.T) {
	volume := func(id, state string) string {
		return "<volumeSet><item><volumeId>" + id + "</volumeId><status>" + state + "</status></item></volumeSet>"
	}
	w := newWire(t, map[string][]reply{
		"DescribeVolumes":   {ec2OK(volume("v1", "deleting") + "<nextToken>a</nextToken>"), ec2OK(volume("v2", "available"))},
		"DescribeInstances": {ec2OK("")}, "DescribeSnapshots": {ec2OK("")},
	})
	w.check(slices.Equal(w.listed("volume"), []string{"v1 removing", "v2"}), "a page or a state is missed")
	w.check(len(w.listed("instance"))+len(w.listed("snapshot")) == 0, "there is something")
	for operation, want := range map[string]string{
		"DescribeVolumes": "IncludeManagedResources=true", "DescribeInstances": "IncludeManagedResources=true",
		"DescribeSnapshots": "Owner.1=111111111111",
	} {
		body := w.sent(operation)[0].body
		w.check(strings.Contains(body, want) && strings.Contains(body, "MaxResults="), "%s sends %s", operation, body)
	}
}

func TestTheKindsThatMotoLacks(t *testing.T) {
	for kind, c := range map[string]struct {
		list        map[string][]reply
		id, removal string
	}{
		"recycle-bin-rule": {map[string][]reply{"/list-rules": {ok(`{"Rules":[{"Identifier":"r1"}]}`), ok(`{}`)}}, "r1",
			"/rules/r1"},
		"recycled-volume": {map[string][]reply{"ListVolumesInRecycleBin": {ec2OK("<nextToken>a</nextToken>"),
			ec2OK("<volumeSet><item><volumeId>v1</volumeId></item></volumeSet>")}}, "v1", "RestoreVolumeFromRecycleBin"},
		"recycled-image": {map[string][]reply{"ListImagesInRecycleBin": {
			ec2OK("<imageSet><item><imageId>a1</imageId></item></imageSet>")}}, "a1", "RestoreImageFromRecycleBin"},
		"recycled-snapshot": {map[string][]reply{"ListSnapshotsInRecycleBin": {
			ec2OK("<snapshotSet><item><snapshotId>s1</snapshotId></item></snapshotSet>")}}, "s1",
			"RestoreSnapshotFromRecycleBin"},
		"rds-retained-backup": {map[string][]reply{
			"DescribeDBClusterAutomatedBackups": {queryOK("DescribeDBClusterAutomatedBackups", "")},
			"DescribeDBInstanceAutomatedBackups": {queryOK("DescribeDBInstanceAutomatedBackups", "<DBInstanceAutomatedBackups>"+
				"<DBInstanceAutomatedBackup><DbiResourceId>db-1</DbiResourceId><Status>retained</Status>"+
				"</DBInstanceAutomatedBackup></DBInstanceAutomatedBackups>")}}, "db-1", "DeleteDBInstanceAutomatedBackup"},
		"directory-bucket": {
			map[string][]reply{"/": {ok("<ListAllMyDirectoryBucketsResult><Buckets><Bucket><Name>a--euw1-az1--x-s3" +
				"</Name></Bucket></Buckets></ListAllMyDirectoryBucketsResult>")}}, "a--euw1-az1--x-s3", ""},
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWire(t, c.list)
			w.check(slices.Contains(notOnMoto, kind) && slices.Equal(w.listed(kind), []string{c.id}), "it is not listed")
			for operation := range c.list {
				c.list[operation] = []reply{{status: http.StatusServiceUnavailable}}
			}
			w.check(errOf(w.member.List(w.ctx, "eu-west-1", kind)) != nil, "an outage counts as an empty list")
			if c.removal != "" {
				c.list[c.removal] = []reply{queryOK(c.removal, "")}
				if strings.HasPrefix(c.removal, "/") {
					c.list[c.removal] = []reply{ok("")}
				}
				w.must(w.remove(kind, c.id))
				w.check(len(w.sent(c.removal)) == 1, "it calls %q", w.operations())
			}
		})
	}
}

func TestWhatProtectsAResourceIsLifted(t *testing.T) {
	none := queryFails("NoSuchEntity", "")
	for kind, c := range map[string]struct {
		replies map[string][]reply
		want    string
	}{
		"image": {map[string][]reply{
			"DeregisterImage":                      {ec2Fails("OperationNotPermitted"), ec2OK("")},
			"DisableImageDeregistrationProtection": {ec2OK("")},
		}, "DeregisterImage DisableImageDeregistrationProtection DeregisterImage"},
		"snapshot": {map[string][]reply{
			"DeleteSnapshot": {ec2Fails("SnapshotLocked"), ec2OK("")}, "UnlockSnapshot": {ec2OK("")},
		}, "DeleteSnapshot UnlockSnapshot DeleteSnapshot"},
		"log-group": {map[string][]reply{
			"DeleteLogGroup": {fails(400, "ValidationException", ""), ok("{}")}, "PutLogGroupDeletionProtection": {ok("{}")},
		}, "DeleteLogGroup PutLogGroupDeletionProtection DeleteLogGroup"},
		"stack": {map[string][]reply{
			"DescribeStacks": {queryOK("DescribeStacks",
				"<Stacks><member><StackStatus>DELETE_FAILED</StackStatus></member></Stacks>")},
			"DeleteStack": {queryFails("ValidationError", "TerminationProtection is enabled"),
				queryOK("DeleteStack", "")},
			"UpdateTerminationProtection": {queryOK("UpdateTerminationProtection", "")},
		}, "DeleteStack UpdateTerminationProtection DeleteStack"},
		"hosted-zone": {map[string][]reply{
			"/2013-04-01/hostedzone/x/rrset": {ok("<ListResourceRecordSetsResponse/>")},
			"/2013-04-01/hostedzone/x":       {queryFails("HostedZoneNotEmpty", ""), ok("<DeleteHostedZoneResponse/>")},
			"/2013-04-01/hostedzone/x/dnssec": {ok("<GetDNSSECResponse><KeySigningKeys><member><Name>k</Name></member>" +
				"</KeySigningKeys></GetDNSSECResponse>")},
			"/2013-04-01/hostedzone/x/disable-dnssec": {ok("")}, "/2013-04-01/keysigningkey/x/k/deactivate": {ok("")},
			"/2013-04-01/keysigningkey/x/k": {ok("")},
		}, "/k/deactivate /2013-04-01/keysigningkey/x/k /2013-04-01/hostedzone/x"},
		"user": {map[string][]reply{
			"ListAccessKeys": {queryOK("ListAccessKeys", "")}, "DeleteLoginProfile": {none},
			"ListAttachedUserPolicies": {queryOK("ListAttachedUserPolicies", "")},
			"ListUserPolicies":         {queryOK("ListUserPolicies", "")},
			"ListGroupsForUser":        {queryOK("ListGroupsForUser", "")}, "ListMFADevices": {queryOK("ListMFADevices", "")},
			"ListSigningCertificates": {queryOK("ListSigningCertificates", "")},
			"ListSSHPublicKeys":       {queryOK("ListSSHPublicKeys", "")},
			"DeleteUser":              {queryFails("DeleteConflict", ""), queryOK("DeleteUser", "")},
			"ListServiceSpecificCredentials": {
				queryOK("ListServiceSpecificCredentials", "<IsTruncated>true</IsTruncated><Marker>a</Marker>"),
				queryOK("ListServiceSpecificCredentials", "<ServiceSpecificCredentials><member><ServiceSpecificCredentialId>"+
					"bedrock</ServiceSpecificCredentialId></member></ServiceSpecificCredentials>"),
			},
			"DeleteServiceSpecificCredential": {queryOK("DeleteServiceSpecificCredential", "")},
		}, "DeleteServiceSpecificCredential DeleteUser"},
	} {
		t.Run(kind, func(t *testing.T) {
			w := newWire(t, c.replies)
			w.must(w.remove(kind, "x"))
			w.check(strings.HasSuffix(strings.Join(w.operations(), " "), c.want), "it calls %q", w.operations())
			for _, r := range w.sent("DeleteStack") {
				w.check(strings.Contains(r.body, "FORCE_DELETE_STACK"), "a stack that has failed to go gets %s", r.body)
			}
		})
	}
}

func TestWhatIsGoneCountsAsRemoved(t *testing.T) {
	gone := fails(404, "ResourceNotFoundException", "")
	w := newWire(t, map[string][]reply{
		"DeleteAutoScalingGroup":  {queryFails("ValidationError", "AutoScalingGroup name not found")},
		"/clusters/x/node-groups": {gone}, "/clusters/x/fargate-profiles": {gone}, "/clusters/x": {gone},
	})
	for _, kind := range crashOnMoto {
		w.must(w.remove(kind, "x"))
	}
}

func TestOnlyTheManagementAccountVouchesForAStack(t *testing.T) {
	const name = "StackSet-audit-log-0a0a0a0a-0a0a-0a0a-0a0a-0a0a0a0a0a0a"
	instance := func(id string) reply {
		return queryOK("ListStackInstances", "<Summaries><member><StackId>"+id+"</StackId></member></Summaries>")
	}
	w := newWire(t, map[string][]reply{
		"DescribeStacks": {queryOK("DescribeStacks",
			"<Stacks><member><StackId>s1</StackId><StackName>"+name+"</StackName></member></Stacks>")},
		"ListStackResources": {queryOK("ListStackResources",
			"<StackResourceSummaries><member><ResourceType>AWS::EFS::FileSystem"+
				"</ResourceType><PhysicalResourceId>fs-1</PhysicalResourceId></member></StackResourceSummaries>")},
		"ListStackInstances": {instance("s1"), instance("another"), queryFails("AccessDenied", "")},
	})
	for _, want := range []bool{true, false, false} {
		stack := got(w.member.List(w.ctx, "eu-west-1", "stack"))(w.contract)[0]
		w.check(stack.Deployed == want && fmt.Sprint(stack.Members) == "[{elasticfilesystem fs-1}]", "it finds %+v", stack)
	}
	w.check(strings.Contains(w.sent("ListStackInstances")[0].body, "StackSetName=audit-log&"), "it asks %v",
		w.sent("ListStackInstances"))
}

func TestTheTestInstanceAvoidsAZoneWithoutItsType(t *testing.T) {
	subnet := func(id, zone string) string {
		return "<item><subnetId>" + id + "</subnetId><availabilityZone>" + zone + "</availabilityZone></item>"
	}
	w := newWire(t, map[string][]reply{
		"DescribeImages": {ec2OK("<imagesSet><item><imageId>a1</imageId></item></imagesSet>")},
		"RunInstances": {ec2Fails("VPCIdNotSpecified"),
			ec2OK("<instancesSet><item><instanceId>i1</instanceId></item></instancesSet>")},
		"DescribeInstanceTypeOfferings": {
			ec2OK("<instanceTypeOfferingSet><item><location>us-east-1a</location></item></instanceTypeOfferingSet>")},
		"DescribeSubnets": {ec2OK("<subnetSet>" + subnet("s1", "us-east-1e") + subnet("s2", "us-east-1a") + "</subnetSet>")},
	})
	w.must(errOf(w.member.RunInstance(w.ctx, "us-east-1", "marker", "token")))
	body := w.sent("RunInstances")[1].body
	w.check(strings.Contains(body, "SubnetId=s2") && strings.Contains(body, "Ebs.Encrypted=true"), "it sends %s", body)
}

func TestAMemberIsNotCalledInPursersOwnRegion(t *testing.T) {
	w := &wire{replies: map[string][]reply{"DescribeRegions": {{status: http.StatusServiceUnavailable}, ec2OK("")}}}
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	w.t = t
	m := connect(t, server.URL, "AWS_REGION=af-south-1", "AWS_MAX_ATTEMPTS=1").
		Enter(provisioning.Access{Key: provisioning.Key{ID: "dummy", Secret: "dummy"}})
	_, err := m.Regions(t.Context())
	sent := w.sent("DescribeRegions")
	w.check(err == nil && sent[0].signedFor == "us-east-1 ec2" && sent[1].signedFor == "us-west-2 ec2", "it asks %v (%v)",
		sent, err)
}

var update = flag.Bool("update", false, "rewrite deploy/aws-scp.json")

func TestThePolicyAndTheManualFollowTheSweepers(t *testing.T) {
	const path = "../../deploy/aws-scp.json"
	want, err := aws.ControlPolicy()
	if err == nil && *update {
		err = os.WriteFile(path, want, 0o600)
	}
	shipped, readErr := os.ReadFile(path)
	manual, manualErr := os.ReadFile("../../docs/reference/cleaning.md")
	if err := errors.Join(err, readErr, manualErr); err != nil {
		t.Fatal(err)
	}
	const awsLimit = 5120
	if !bytes.Equal(shipped, want) || len(want) > awsLimit {
		t.Errorf("%s is out of date, so run make generate; or its %d bytes are too many", path, len(want))
	}
	for _, kind := range aws.Kinds() {
		if !bytes.Contains(manual, []byte("`"+kind.Name+"`")) {
			t.Errorf("the manual lacks the kind %s", kind.Name)
		}
	}
}
