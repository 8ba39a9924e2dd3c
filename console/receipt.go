package console

import (
	"context"
	"mime"
	"net/http"

	pb "github.com/purser/purser/proto/purser/v1"
)

// sendReceipt streams the file, since a fleet's receipt has hundreds of megabytes.
func (c *console) sendReceipt(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	machine, id := r.PathValue("machine"), r.PathValue("id")
	chunks, err := c.audit.ExportReceipt(ctx, &pb.ExportReceiptRequest{Revocation: machine + "/" + id})
	var first *pb.FileChunk
	if err == nil {
		first, err = chunks.Recv()
	}
	if err != nil {
		sendError(w, err)
		return
	}
	name := machine + "-" + id
	if warnings := first.GetWarnings(); len(warnings) > 0 {
		if name += ".not-cosigned"; !r.URL.Query().Has("anyway") {
			c.serve(func(*visit) (*page, error) { return notCosignedPage(pathOf(machine, id), warnings), nil }).ServeHTTP(w, r)
			return
		}
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition",
		mime.FormatMediaType("attachment", map[string]string{"filename": name + ".receipt.json"}))
	send := func(chunk *pb.FileChunk) error { _, err := w.Write(chunk.GetData()); return err }
	if send(first) != nil || receive(chunks, send) != nil {
		panic(http.ErrAbortHandler) // so that the browser does not save a part as if it were whole
	}
}

func notCosignedPage(path string, warnings []string) *page {
	p := &page{
		Title: "The receipt is not cosigned", Tone: bad, Still: true, Status: http.StatusServiceUnavailable,
		Lead:    "An auditor who requires the log witnesses will refuse it.",
		Command: "purser audit witnesses",
		Buttons: []button{
			{Text: "Try again", Href: "/receipt" + path, Style: primary},
			{Text: "Download it anyway", Href: "/receipt" + path + "?anyway"}, {Text: "Go back", Href: path},
		},
	}
	reasons := &card{Title: "Log witnesses"}
	for _, warning := range warnings {
		reasons.Lines = append(reasons.Lines, sentence(warning))
	}
	p.add(reasons)
	return p
}
