package bolt

import (
	"errors"
	"os"

	"go.etcd.io/bbolt"

	"github.com/purser/purser/migrations"
)

const movedKey = "moved"

// MarkMoved writes into a closed file that its log goes on elsewhere, as the named copy. The mark
// is in the file, so that it holds under any name and in any directory.
func MarkMoved(path, copyID string) error {
	db, err := open(path, &bbolt.Options{Timeout: lockTimeout})
	if err != nil {
		return err
	}
	return errors.Join(db.Update(func(tx *bbolt.Tx) error {
		return tx.Bucket([]byte(migrations.BoltMeta)).Put([]byte(movedKey), []byte(copyID))
	}), db.Close())
}

// Moved returns what MarkMoved wrote into a closed file, or "".
func Moved(path string) (copyID string, err error) {
	info, err := os.Stat(path)
	if err == nil {
		err = checkSize(info)
	}
	if err != nil {
		return "", err
	}
	err = readOnly(path, false, func(tx *bbolt.Tx) error {
		err := checkHeader(info)(tx)
		if err == nil {
			copyID = string(tx.Bucket([]byte(migrations.BoltMeta)).Get([]byte(movedKey)))
		}
		return err
	})
	return copyID, err
}
