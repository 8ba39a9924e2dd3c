package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Address is a database's URL. It prints without its user and password.
type Address struct{ config *pgxpool.Config }

var errNoURL = errors.New("the address must be a URL such as postgres://USER@HOST/DATABASE?sslmode=verify-full, " +
	"with each special character of a password percent-encoded")

// errParameter does not name the parameter, which may be the rest of a password.
var errParameter = errors.New("the URL has a parameter that Purser does not take: use host, port, user, password, " +
	"passfile, dbname, service, connect_timeout, application_name, options, search_path and those that start with ssl")

// ParseAddress never quotes the URL in an error. libpq's settings, such as PGPASSWORD, supply what the URL omits.
func ParseAddress(url string) (*Address, error) {
	scheme, rest, _ := strings.Cut(url, "://")
	// After an unescaped @ / ? or # in a password, the rest of the password would be read as the host or database.
	end := strings.IndexAny(rest, "/?#")
	unescaped := end >= 0 && strings.Contains(rest[end:], "@") || strings.Count(rest, "@") > 1
	if scheme != "postgres" && scheme != "postgresql" || unescaped {
		return nil, errNoURL
	}
	config, err := pgxpool.ParseConfig(url)
	if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		return nil, fmt.Errorf("a file that the URL names cannot be read: %w", unreadable)
	} else if err != nil {
		return nil, errNoURL
	}
	settings := config.ConnConfig.RuntimeParams
	for name := range settings {
		if !slices.Contains([]string{"application_name", "options", "search_path", "timezone"}, name) {
			return nil, errParameter
		}
	}
	settings["application_name"] = cmp.Or(settings["application_name"], "purser")
	config.ConnConfig.OnNotice = noteCutShort
	config.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	// Half of callTimeout, so that a call has time to try the next host.
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, callTimeout/2)
	config.MaxConns, config.PingTimeout = poolSize, time.Second
	return &Address{config}, nil
}

func (a *Address) String() string {
	var names []string
	for _, host := range a.hosts() {
		names = append(names, hostName(host))
	}
	c := a.config.ConnConfig
	return fmt.Sprintf("database %s at %s", cmp.Or(c.Database, c.User), strings.Join(names, ","))
}

// hosts returns a config for each host of the URL, in its order.
func (a *Address) hosts() (hosts []*pgxpool.Config) {
	c := a.config.ConnConfig
	first := &pgconn.FallbackConfig{Host: c.Host, Port: c.Port, TLSConfig: c.TLSConfig}
	var last *pgconn.Config
	for _, way := range append([]*pgconn.FallbackConfig{first}, c.Fallbacks...) {
		if last != nil && last.Host == way.Host && last.Port == way.Port { // sslmode=prefer tries a host twice
			last.Fallbacks = append(last.Fallbacks, way)
			continue
		}
		host := a.config.Copy()
		hosts, last = append(hosts, host), &host.ConnConfig.Config
		last.Host, last.Port, last.TLSConfig, last.Fallbacks = way.Host, way.Port, way.TLSConfig, nil
	}
	return hosts
}

func hostName(host *pgxpool.Config) string {
	return net.JoinHostPort(host.ConnConfig.Host, strconv.Itoa(int(host.ConnConfig.Port)))
}
