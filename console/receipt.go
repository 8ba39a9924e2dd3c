package console

import (
	"bytes"
	"mime"
	"net/http"

	pb "github.com/purser/purser/proto/purser/v1"
)

// sendReceipt holds the file until it is whole, so that a browser never saves a part.
func (c *console) sendReceipt(w http.ResponseWriter, r *http.Request) {
	machine, id := r.PathValue("machine"), r.PathValue("id")
	var receipt bytes.Buffer
	chunks, err := c.audit.ExportReceipt(r.Context(), &pb.ExportReceiptRequest{Revocation: machine + "/" + id})
	if err == nil {
		err = receive(chunks, func(chunk *pb.FileChunk) error { _, err := receipt.Write(chunk.GetData()); return err })
	}
	if err != nil {
		sendError(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Disposition",
		mime.FormatMediaType("attachment", map[string]string{"filename": machine + "-" + id + ".receipt.json"}))
	_, _ = receipt.WriteTo(w) // an error is a visitor who has left
}
