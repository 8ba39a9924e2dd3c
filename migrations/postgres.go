package migrations

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
)

// postgresFiles has the steps. In the order of their names, file i takes the schema to version i.
//
//go:embed postgres/*.sql
var postgresFiles embed.FS

// Each step is sent as one query, which PostgreSQL runs as one transaction. The lock serializes replicas
// that start together, and all but the first find that the step has already run.
const (
	postgresLock    = `SELECT pg_advisory_xact_lock(hashtext('purser schema'));`
	postgresPrepare = postgresLock + `CREATE TABLE IF NOT EXISTS purser_schema
		(version integer PRIMARY KEY, applied timestamptz NOT NULL DEFAULT now())`
	postgresStep = postgresLock + "INSERT INTO purser_schema VALUES (%d);\n%s"
)

// Postgres runs the steps that the database lacks, in order. Each commits together with its
// version. An up-to-date database is not written to.
func Postgres(ctx context.Context, conn *pgx.Conn) error {
	steps, _ := fs.Glob(postgresFiles, "postgres/*.sql") // only a malformed pattern fails
	var failure error
	for tried := -1; ; {
		version, err := postgresVersion(ctx, conn)
		switch {
		case err != nil:
			return err
		case version > len(steps):
			return fmt.Errorf("the schema has version %d, and this program knows %d: %w", version, len(steps), ErrNewer)
		case version == len(steps):
			return nil
		case version == tried:
			return fmt.Errorf("migration %s: %w", strings.TrimPrefix(steps[version], "postgres/"), failure)
		}
		step, err := postgresFiles.ReadFile(steps[version])
		if err != nil {
			return err
		}
		if _, failure = conn.Exec(ctx, postgresPrepare); failure == nil {
			_, failure = conn.Exec(ctx, fmt.Sprintf(postgresStep, version+1, step))
		}
		tried = version
	}
}

func postgresVersion(ctx context.Context, conn *pgx.Conn) (version int, err error) {
	var exists bool
	if err = conn.QueryRow(ctx, `SELECT to_regclass('purser_schema') IS NOT NULL`).Scan(&exists); err == nil && exists {
		err = conn.QueryRow(ctx, `SELECT coalesce(max(version), 0) FROM purser_schema`).Scan(&version)
	}
	return version, err
}
