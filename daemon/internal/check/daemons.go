package check

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"pgexport/daemon/internal/run"
	"pgexport/daemon/internal/web"
	"pgexport/jobs"
)

func (c *checkup) checkDaemons(ctx context.Context) {
	if c.settings.Paused {
		c.note("queue", warn, "it is paused, so no job starts", "Run `pgexport resume`.")
	}
	daemons, err := c.db.LiveDaemons(ctx)
	var stores []string
	for _, d := range daemons {
		stores = append(stores, d.Name+" has "+d.Storage)
	}

	const fix = "Give every daemon the same --storage: a bucket, or a directory that they share."
	switch {
	case err != nil:
		c.note("daemons", fail, err.Error(), "")
	case len(daemons) == 0:
		c.note("daemons", warn, "none is up", "Start `pgexport serve`.")
	case slices.ContainsFunc(daemons, func(d jobs.LiveDaemon) bool { return d.StoreID != daemons[0].StoreID }):
		c.note("daemons", fail, "they have different stores, so they cannot serve each other's files:\n"+strings.Join(stores, "\n"), fix)
	case c.storeID != "" && c.storeID != daemons[0].StoreID:
		c.note("daemons", warn, "--storage is not the store of those that are up:\n"+strings.Join(stores, "\n"), fix)
	default:
		c.note("daemons", pass, fmt.Sprintf("%d up, on %s", len(daemons), daemons[0].Storage), "")
	}
}

// checkLinks follows a link if a daemon serves them. Otherwise it can only
// compare public_url with --http.
func (c *checkup) checkLinks(ctx context.Context) {
	const check = "public_url"
	publicURL := strings.TrimRight(c.settings.PublicURL, "/")
	servers, err := c.db.LinkServers(ctx)
	if err != nil {
		c.note(check, fail, err.Error(), "")
		return
	}
	const fix = "UPDATE pgexport.export_settings SET public_url = 'https://exports.example.com'; " +
		"with the address at which users reach --http."

	if len(servers) > 0 {
		if err := run.AskForUnknownLink(ctx, publicURL); err != nil {
			c.note(check, fail, fmt.Sprintf("%s does not lead from here to a daemon, such as the one on %s: %v", publicURL, servers[0].Address, err), fix)
		} else {
			c.note(check, pass, "a daemon answers at "+publicURL, "")
		}
		return
	}

	if c.config.Delivery.HTTP == "" {
		c.note(check, pass, "not used, since --http is empty", "")
		return
	}
	address, err := net.ResolveTCPAddr("tcp", c.config.Delivery.HTTP)
	if err != nil {
		c.note(check, fail, "--http: "+err.Error(), "Give --http a host and port, such as 127.0.0.1:8080.")
		return
	}
	if address.IP == nil {
		address.IP = net.IPv6unspecified // as a listener prints it
	}
	switch problems, err := web.Misconfigurations(ctx, c.db, jobs.LinkServer{Address: address.String(), StoreID: c.storeID}); {
	case err != nil:
		c.note(check, fail, err.Error(), "")
	case len(problems) > 0:
		c.note(check, warn, strings.Join(problems, "\n"), fix)
	default:
		c.note(check, pass, publicURL+" may lead to "+address.String()+"; check again with a daemon up", "")
	}
}
