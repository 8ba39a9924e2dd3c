package aws

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/purser/purser/fsm/account"
)

// Purser makes only two kinds of call to Support, so it signs them itself, without the SDK's client.

const maxSupportAnswer = 8 << 20

type supportRequest struct {
	Subject      string `json:"subject,omitempty"`
	Body         string `json:"communicationBody,omitempty"`
	ServiceCode  string `json:"serviceCode,omitempty"`
	CategoryCode string `json:"categoryCode,omitempty"`
	SeverityCode string `json:"severityCode,omitempty"`
	IssueType    string `json:"issueType,omitempty"`

	CaseIDs               []string `json:"caseIdList,omitempty"`
	IncludeResolved       bool     `json:"includeResolvedCases,omitempty"`
	IncludeCommunications *bool    `json:"includeCommunications,omitempty"`
	NextToken             string   `json:"nextToken,omitempty"`
}

type supportCase struct {
	ID      string `json:"caseId"`
	Subject string `json:"subject"`
	Status  string `json:"status"`
}

type supportAnswer struct {
	CaseID    string        `json:"caseId"`
	Cases     []supportCase `json:"cases"`
	NextToken string        `json:"nextToken"`

	ErrorType string `json:"__type"`
	Message   string `json:"message"`
}

func (o *organization) support(ctx context.Context, operation string, in supportRequest) (supportAnswer, error) {
	var answer supportAnswer
	err := call{limits: o.limits}.run(ctx, "Support", operation, func(ctx context.Context) error {
		response, err := o.postSupport(ctx, operation, in)
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		err = json.NewDecoder(io.LimitReader(response.Body, maxSupportAnswer)).Decode(&answer)
		if err == nil && response.StatusCode != http.StatusOK {
			code := answer.ErrorType[strings.LastIndex(answer.ErrorType, "#")+1:]
			err = &smithy.GenericAPIError{Code: code, Message: answer.Message}
		}
		if err != nil {
			return &smithyhttp.ResponseError{Response: &smithyhttp.Response{Response: response}, Err: err}
		}
		return nil
	})
	return answer, err
}

func (o *organization) postSupport(ctx context.Context, operation string, in supportRequest) (*http.Response, error) {
	body, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	const standard = "https://support." + globalRegion + ".amazonaws.com"
	endpoint := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_SUPPORT"), sdk.ToString(o.config.BaseEndpoint), standard)
	//nolint:gosec // the operator sets the endpoint
	post, err := http.NewRequestWithContext(ctx, "POST", strings.TrimSuffix(endpoint, "/")+"/", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	post.Header.Set("Content-Type", "application/x-amz-json-1.1")
	post.Header.Set("X-Amz-Target", "AWSSupport_20130415."+operation)
	credentials, err := o.config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(body)
	err = v4.NewSigner().SignHTTP(ctx, credentials, post, hex.EncodeToString(sum[:]), "support", globalRegion, time.Now())
	if err != nil {
		return nil, err
	}
	return o.config.HTTPClient.Do(post)
}

func (o *organization) CreateCase(ctx context.Context, subject, body string) (string, error) {
	answer, err := o.support(ctx, "CreateCase", supportRequest{
		Subject: subject, Body: body, IssueType: "customer-service",
		ServiceCode: "customer-account", CategoryCode: "other-account-issues", SeverityCode: "low",
	})
	return answer.CaseID, err
}

// findCase returns the zero case if none fits.
func (o *organization) findCase(ctx context.Context, ids []string, fits func(supportCase) bool) (supportCase, error) {
	for request := (supportRequest{CaseIDs: ids, IncludeResolved: true, IncludeCommunications: new(false)}); ; {
		answer, err := o.support(ctx, "DescribeCases", request)
		if i := slices.IndexFunc(answer.Cases, fits); err == nil && i >= 0 {
			return answer.Cases[i], nil
		}
		if err != nil || answer.NextToken == "" || answer.NextToken == request.NextToken {
			return supportCase{}, err
		}
		request.NextToken = answer.NextToken
	}
}

func (o *organization) FindCase(ctx context.Context, marker string) (string, error) {
	found, err := o.findCase(ctx, nil, func(c supportCase) bool { return strings.Contains(c.Subject, marker) })
	return found.ID, err
}

func (o *organization) CaseStatus(ctx context.Context, id string) (string, error) {
	found, err := o.findCase(ctx, []string{id}, func(c supportCase) bool { return c.ID == id })
	if err == nil && found.ID == "" {
		err = &account.Error{Class: account.Refused, Code: "CaseIdNotFound", Message: "AWS has no such case"}
	}
	return found.Status, err
}
