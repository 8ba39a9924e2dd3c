package logwitness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/purser/purser/store/evidence"
)

// maxAnswerSize has room for several ML-DSA cosignatures. It bounds the headers too.
const maxAnswerSize = 64 << 10

func newClient() *http.Client {
	return &http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, MaxResponseHeaderBytes: maxAnswerSize},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// refusal is a failure whose cause is known.
type refusal struct {
	state State
	cause string
}

func (r refusal) Error() string { return r.cause }

// conflict is the size that the witness last cosigned, if a request has started from another.
type conflict uint64

func (c conflict) Error() string { return fmt.Sprintf("the witness is at size %d", uint64(c)) }

// addCheckpoint makes the protocol's one call. No error quotes the body of the answer.
func addCheckpoint(ctx context.Context, client *http.Client, w Witness,
	old uint64, proof tlog.TreeProof, c *evidence.Checkpoint,
) (*evidence.Cosignature, error) {
	body := fmt.Appendf(nil, "old %d\n", old)
	for _, hash := range proof {
		body = fmt.Appendf(body, "%s\n", hash)
	}
	body = fmt.Appendf(body, "\n%s", c.Note)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL+"/add-checkpoint", bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "purser")
	request.Header["Idempotency-Key"] = nil // not sent: it lets Go retry on a connection that the witness has just closed
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize+1))
	if err != nil {
		return nil, err
	}
	return readAnswer(response.StatusCode, string(answer), w.Key, c)
}

func readAnswer(code int, answer string, key *evidence.Witness, c *evidence.Checkpoint) (*evidence.Cosignature, error) {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", code, http.StatusText(code)))
	switch {
	case code == http.StatusOK && len(answer) > maxAnswerSize:
		return nil, fmt.Errorf("its answer is larger than %d KiB, the limit", maxAnswerSize>>10)
	case code == http.StatusOK:
		cosignature, err := c.Cosignature(key, answer)
		if err != nil {
			return nil, fmt.Errorf("its answer does not verify with the key in the config: %w", err)
		}
		return cosignature, nil
	case code == http.StatusConflict:
		size, err := strconv.ParseUint(strings.TrimSpace(answer), 10, 63)
		if err != nil {
			return nil, fmt.Errorf("it answers %s, with no size", status)
		}
		return nil, conflict(size)
	case code == http.StatusUnprocessableEntity:
		return nil, refusal{Forked, "it has cosigned other records than this log has"}
	case code == http.StatusForbidden, code == http.StatusNotFound:
		return nil, refusal{Unregistered, "it answers " + status}
	}
	return nil, fmt.Errorf("it answers %s", status)
}
