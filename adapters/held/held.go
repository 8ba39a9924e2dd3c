// Package held tells a client of Purser's API that an approval rule holds its request.
package held

import (
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/status"

	pb "github.com/purser/purser/proto/purser/v1"
)

// By returns the id of the approval that a failed call waits for, or "".
func By(err error) string {
	for _, detail := range status.Convert(err).Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			return info.GetMetadata()[pb.ApprovalKey]
		}
	}
	return ""
}
