package bolt

import (
	"errors"

	"go.etcd.io/bbolt"
)

const movedKey = "moved"

// MarkMoved records in a closed file that its log was migrated to the named copy. The mark
// is inside the file, so that it survives a rename or a move.
func MarkMoved(path, copyID string) error {
	db, err := open(path, &bbolt.Options{Timeout: lockTimeout})
	if err != nil {
		return err
	}
	return errors.Join(putMeta(db, movedKey, copyID), db.Close())
}

// Moved returns the copy id that MarkMoved wrote into a closed file, or "".
func Moved(path string) (copyID string, err error) {
	_, copyID, err = readHeader(path)
	return copyID, err
}
