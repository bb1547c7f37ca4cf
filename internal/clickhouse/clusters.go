package clickhouse

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/metricache/metricache/internal/clickhouse/quote"
)

const (
	// clustersLast is how long what ClickHouse has said of its servers is relied on.
	clustersLast    = 5 * time.Second
	peerConnections = 4
	peerDialTime    = time.Second
	securePort      = 9440

	clustersSQL = `SELECT cluster, toUInt32(shard_num), toUInt32(replica_num), host_name, toUInt16(port), toBool(is_local) FROM system.clusters`
	// The database's own engine is marked with a dot.
	enginesSQL = `SELECT concat(engine, '.') FROM system.databases WHERE name = %[1]s
UNION ALL SELECT DISTINCT engine FROM system.tables WHERE database = %[1]s`
	replicaCountSQL = `SELECT toString(max(total_replicas)) FROM system.replicas WHERE database = %s`
)

// clusters finds the servers that ClickHouse names, and keeps the connections to them.
type clusters struct {
	client *Client

	mu         sync.Mutex
	listedAt   time.Time
	byName     map[string]*servers
	listErr    error
	byDatabase map[string]replication
	pools      map[string]*pool // by address
}

// replication says which servers may answer for one database.
type replication struct {
	readAt  time.Time
	servers *servers // nil if err is set
	err     error
	// anyTable says that it has a replicated table, and someLocal that its other relations may be on one server alone.
	anyTable, someLocal bool
}

func newClusters(client *Client) *clusters {
	return &clusters{client: client, byDatabase: map[string]replication{}, pools: map[string]*pool{}}
}

func (c *clusters) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.pools {
		_ = p.close()
	}
}

func isReplicated(engine string) bool {
	return strings.HasPrefix(engine, "Replicated") || strings.HasPrefix(engine, "Shared")
}

// replicasOf returns the servers that a query for a relation with this engine may reach.
func (c *clusters) replicasOf(ctx context.Context, database, engine string) (*servers, error) {
	r := c.replicationOf(ctx, database, engine)
	if r.err != nil && r.someLocal && !isReplicated(engine) {
		return ownAddress, nil
	}
	return r.servers, r.err
}

// replicationOf takes the engine of one of the database's relations, if any is known.
func (c *clusters) replicationOf(ctx context.Context, database, engine string) replication {
	if name := c.client.pool.options.Cluster; name != "" {
		named, err := c.named(ctx, name)
		return replication{servers: named, err: err}
	}
	ctx, unlock := c.lock(ctx)
	defer unlock()
	r, known := c.byDatabase[database]
	known = known && (r.anyTable || !isReplicated(engine))
	if known && time.Since(r.readAt) < clustersLast {
		return r
	}
	engines, err := c.client.Texts(ctx, "clusters", fmt.Sprintf(enginesSQL, quote.Text(database)))
	switch {
	case err != nil && known:
		return r
	case err != nil:
		return replication{err: err}
	}
	r = c.discover(ctx, database, append(engines, engine))
	c.byDatabase[database] = r
	return r
}

// lock takes mu. Readings of epochs wait for that, so the context that it returns ends soon.
func (c *clusters) lock(ctx context.Context) (_ context.Context, unlock func()) {
	c.mu.Lock()
	ctx, cancel := context.WithTimeout(ctx, elsewhereTime)
	return ctx, func() {
		cancel()
		c.mu.Unlock()
	}
}

const errUnnamedCluster = ownError("ClickHouse does not say which servers those are; name them with --clickhouse-cluster")

func (c *clusters) discover(ctx context.Context, database string, engines []string) replication {
	r := replication{readAt: time.Now(), servers: ownAddress, someLocal: !slices.Contains(engines, "Replicated.")}
	r.anyTable = slices.ContainsFunc(engines, isReplicated)
	shared := slices.ContainsFunc(engines, func(engine string) bool { return strings.HasPrefix(engine, "Shared") })
	switch {
	case shared: // ClickHouse Cloud
		r.servers, r.err = c.find(ctx, "default")
	case !r.someLocal:
		r.servers, r.err = c.find(ctx, database)
	case r.anyTable:
		r.servers, r.err = c.findBySize(ctx, database)
	}
	return r
}

// findBySize returns a cluster of one shard that has our server, and as many others as the database's tables have replicas.
func (c *clusters) findBySize(ctx context.Context, database string) (*servers, error) {
	counts, err := c.client.Texts(ctx, "clusters", fmt.Sprintf(replicaCountSQL, quote.Text(database)))
	if err != nil || len(counts) != 1 {
		return nil, errUnnamedCluster
	}
	if counts[0] == "1" {
		return ownAddress, nil
	}
	if err := c.list(ctx); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(c.byName)) {
		if s := c.byName[name]; s.local && len(s.shards) == 1 && strconv.Itoa(len(s.pools)) == counts[0] {
			return s, nil
		}
	}
	return nil, errUnnamedCluster
}

var macroName = regexp.MustCompile(`^\{(\w+)\}$`)

// named returns a cluster by its name, which may be a macro.
func (c *clusters) named(ctx context.Context, name string) (*servers, error) {
	ctx, unlock := c.lock(ctx)
	defer unlock()
	return c.find(ctx, name)
}

// find does the work of named. The caller holds mu.
func (c *clusters) find(ctx context.Context, name string) (*servers, error) {
	if err := c.list(ctx); err != nil {
		return nil, err
	}
	if macro := macroName.FindStringSubmatch(name); macro != nil && c.byName[name] == nil {
		values, err := c.client.Texts(ctx, "clusters", "SELECT getMacro("+quote.Text(macro[1])+")")
		if err != nil {
			return nil, err
		}
		if found := c.byName[strings.Join(values, "")]; found != nil {
			c.byName[name] = found
		}
	}
	if c.byName[name] == nil {
		return nil, ownError("system.clusters has no cluster " + name + "; name the servers with --clickhouse-cluster")
	}
	return c.byName[name], nil
}

// member is a row of system.clusters.
type member struct {
	cluster        string
	shard, replica uint32
	host           string
	port           uint16
	local          bool
}

// list reads the clusters again if that is due. One whose servers are the same stays the same value.
func (c *clusters) list(ctx context.Context) error {
	if time.Since(c.listedAt) < clustersLast {
		return c.listErr
	}
	members, err := collect(ctx, c.client, Query{Purpose: "clusters", SQL: clustersSQL}, func(m *member) Row {
		return Row{&m.cluster, &m.shard, &m.replica, &m.host, &m.port, &m.local}
	})
	if err != nil && !IsDenied(err) {
		return err
	}
	c.listedAt = time.Now()
	c.listErr = nil
	if err != nil {
		c.listErr = ownError("we may not list them; GRANT SELECT ON system.clusters TO " + quote.Name(c.client.User()))
		return c.listErr
	}
	slices.SortFunc(members, func(a, b member) int { return cmp.Or(cmp.Compare(a.shard, b.shard), cmp.Compare(a.replica, b.replica)) })
	listed := map[string]*servers{}
	for _, m := range members {
		if listed[m.cluster] == nil {
			listed[m.cluster] = &servers{cluster: m.cluster}
		}
		listed[m.cluster].add(m)
	}
	for name, s := range listed {
		listed[name], err = c.connect(s)
		if err != nil {
			c.listErr = err
			return err
		}
	}
	c.byName = listed
	c.closeUnlisted()
	return nil
}

// add takes in the next member, in order of shards.
func (s *servers) add(m member) {
	address := net.JoinHostPort(m.host, strconv.Itoa(int(m.port)))
	if !slices.Contains(s.addresses, address) {
		s.addresses = append(s.addresses, address)
	}
	for len(s.shards) < max(int(m.shard), 1) {
		s.shards = append(s.shards, nil)
	}
	last := len(s.shards) - 1
	s.shards[last] = append(s.shards[last], slices.Index(s.addresses, address))
	s.local = s.local || m.local
}

// connect gives servers their pools, which dial only when they are used.
func (c *clusters) connect(s *servers) (*servers, error) {
	if old := c.byName[s.cluster]; old != nil && slices.Equal(old.addresses, s.addresses) && slices.EqualFunc(old.shards, s.shards, slices.Equal) {
		return old, nil
	}
	for _, address := range s.addresses {
		if c.pools[address] == nil {
			p, err := c.client.pool.peer(address)
			if err != nil {
				return nil, err
			}
			c.pools[address] = p
		}
		s.pools = append(s.pools, c.pools[address])
	}
	return s, nil
}

func (c *clusters) closeUnlisted() {
	listed := map[*pool]bool{}
	for _, s := range c.byName {
		for _, p := range s.pools {
			listed[p] = true
		}
	}
	for address, p := range c.pools {
		if !listed[p] {
			delete(c.pools, address)
			_ = p.close()
		}
	}
}

// peer returns a pool for the native port of another server, as the same user. It is never less secure than p.
func (p *pool) peer(address string) (*pool, error) {
	dialing := &clickhouse.Options{
		Addr: []string{address}, Auth: clickhouse.Auth{Username: p.options.User, Password: p.options.Password},
		MaxOpenConns: peerConnections, MaxIdleConns: peerConnections, DialTimeout: peerDialTime,
	}
	if p.dialing.TLS != nil {
		dialing.TLS = p.dialing.TLS.Clone()
		dialing.TLS.ServerName = ""
	} else if strings.HasSuffix(address, ":"+strconv.Itoa(securePort)) {
		dialing.TLS = &tls.Config{}
	}
	return newPool(p.options, dialing)
}

// Replicas returns the name and the addresses of the cluster that a query for our database may reach, if there is one.
func (c *Client) Replicas(ctx context.Context) (cluster string, addresses []string, err error) {
	s, err := c.replicas(ctx)
	if err != nil {
		return "", nil, err
	}
	return s.cluster, s.addresses, nil
}

func (c *Client) replicas(ctx context.Context) (*servers, error) {
	r := c.clusters.replicationOf(ctx, c.Database(), "")
	return r.servers, r.err
}
