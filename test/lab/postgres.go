package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// nobody is the user that PostgreSQL runs as when the tests run as root, since it refuses to run as root.
const nobody = 65534

// Postgres is a real server on loopback, with fsync on. It takes passwords only.
type Postgres struct {
	Password string

	programs, dir string
	port          int
	process       *Process
	databases     atomic.Int64
}

func findPostgres(ctx context.Context) (string, error) {
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin") // the pattern is good
	slices.Reverse(debian)
	for _, dir := range slices.Concat(debian, filepath.SplitList(os.Getenv("PATH"))) {
		if hasPrograms(dir, []string{"initdb", "postgres"}) {
			return dir, nil
		}
	}
	initdb, err := Find(ctx, "initdb", "postgresql")
	return filepath.Dir(initdb), err
}

// startPostgres makes a new cluster. After an error, nothing is left.
func startPostgres(ctx context.Context) (_ *Postgres, err error) {
	p := &Postgres{Password: "pw" + rand.Text()}
	if p.programs, err = findPostgres(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, p.Remove())
		}
	}()
	if err = p.makeDir(); err != nil {
		return nil, err
	}
	initdb := p.command("initdb", "--pgdata", p.path("data"), "--username", "purser", "--pwfile", p.path("password"),
		"--auth", "scram-sha-256", "--no-sync", "--no-locale", "--encoding", "UTF8")
	if out, err := initdb.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("initdb: %w\n%s", err, tail(string(out)))
	}
	return p, p.Start(ctx)
}

// makeDir gives a new server its directory, with the password's file, and its port.
func (p *Postgres) makeDir() (err error) {
	if p.dir, err = os.MkdirTemp("", "purser-postgres-"); err != nil {
		return err
	}
	ports, err := FreePorts(1)
	err = errors.Join(err, os.WriteFile(p.path("password"), []byte(p.Password), 0o600))
	if err == nil && os.Geteuid() == 0 {
		err = errors.Join(os.Chown(p.dir, nobody, nobody), os.Chown(p.path("password"), nobody, nobody))
	}
	if err == nil {
		p.port = ports[0]
	}
	return err
}

// NewPostgres returns a server that lasts until the test ends.
func NewPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	p, err := startPostgres(tb.Context())
	Need(tb, err)
	tb.Cleanup(func() { Need(tb, p.Remove()) })
	return p
}

func (p *Postgres) path(name string) string { return filepath.Join(p.dir, name) }

func (p *Postgres) command(program string, args ...string) *exec.Cmd {
	cmd := command(context.Background(), filepath.Join(p.programs, program), args...)
	if cmd.Dir = p.dir; os.Geteuid() == 0 {
		cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Start starts a server that is not running, and waits until it answers.
func (p *Postgres) Start(ctx context.Context) (err error) {
	server := p.command("postgres", "-D", p.path("data"), "-h", "127.0.0.1", "-p", strconv.Itoa(p.port), "-k", "")
	p.process, err = start(p.path("postgres.log"), server)
	if err != nil {
		return err
	}
	return p.process.Until(ctx, func() error { return p.Exec(ctx, "postgres", "SELECT 1") })
}

// Crash stops the server with no checkpoint, so that its next start has to recover.
func (p *Postgres) Crash() {
	if p.process != nil {
		_ = p.process.Signal(syscall.SIGQUIT) // it may have exited
		p.process.Wait()
	}
}

// Remove stops the server, and deletes its files.
func (p *Postgres) Remove() error {
	p.Crash()
	return os.RemoveAll(p.dir)
}

// Address returns the server's host:port.
func (p *Postgres) Address() string { return fmt.Sprintf("127.0.0.1:%d", p.port) }

// URL returns a database's URL, with the password.
func (p *Postgres) URL(database string) string {
	return fmt.Sprintf("postgres://purser:%s@%s/%s?sslmode=disable", p.Password, p.Address(), database)
}

// NewDatabase returns the name of a new, empty database.
func (p *Postgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprint("db", p.databases.Add(1))
	Need(tb, p.Exec(tb.Context(), "postgres", "CREATE DATABASE "+name))
	return name
}

// Exec runs SQL on a connection of its own.
func (p *Postgres) Exec(ctx context.Context, database, sql string) error {
	conn, err := pgx.Connect(ctx, p.URL(database))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
