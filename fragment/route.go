package fragment

import (
	"context"

	"github.com/metricache/metricache/epoch"
	"github.com/metricache/metricache/internal/metric"
)

// Router decides who computes what.
type Router interface {
	// Routes returns those of the caller's tenant. It is the same value for as long as none of them changes.
	Routes(ctx context.Context, caller Caller) (Routes, error)
	// OwnRoutes is Routes for a request that needs our own SQL. It fails if that may not answer the request.
	OwnRoutes(ctx context.Context, caller Caller, request *metric.Request, needs Needs) (Routes, error)
}

// Routes is how one tenant's requests are answered at one moment. It never changes.
type Routes interface {
	Catalog() *metric.Catalog
	Policy() metric.Policy
	// Route says how a view is answered. neighbours are the views of its request.
	Route(view *metric.View, neighbours []*metric.View) Route
	// HasAbsences reports whether replies about people have an absence_context.
	HasAbsences() bool
}

// Route says who computes a view, and what its result depends on.
type Route struct {
	View   *metric.View
	Origin Origin
	// Authorizes says that the origin refuses a caller who may not see the entities.
	Authorizes bool

	// Probe names what is computed, whoever the entities are, and Revision the code that computes it.
	Probe    epoch.Digest
	Revision string
	Reads    []epoch.Read
	// Uncacheable says why results are never stored. If it is empty they are, as long as each read has an epoch.
	Uncacheable string
	// Pending says that it is uncacheable only until the router has learned what it reads.
	Pending bool

	// Company holds the other views of the request that can change this one's result. The probe covers them.
	Company []*metric.View
	// IsCompany says that this view can change the result of others, and MindsCompany that others can change its own.
	IsCompany, MindsCompany bool
	// BesideAbsences is the HasAbsences of its routes.
	BesideAbsences bool

	// Populations are those that the view can be read out of, and Builder says who builds them.
	Populations []Route
	Builder     Builder
}

// Builder says who builds a view's populations.
type Builder int

const (
	// OnDemand populations are built beside a request, once enough others have missed them.
	OnDemand Builder = iota
	// FirstRequest populations are built by any request, since the view takes everyone's values anyway.
	FirstRequest
	// InBackground populations are never built by a request.
	InBackground
)

// ForwardError says that only the upstream can answer a request, and only whole.
type ForwardError struct {
	// Reason is the detail of the Cache-Status header.
	Reason string
	// Unknown names the member or view that we do not know, if that is the cause.
	Unknown string
}

func (e *ForwardError) Error() string { return "the request goes to the upstream whole: " + e.Reason }

// ErrOddReply says that the upstream's reply does not hold what was asked.
var ErrOddReply = &ForwardError{Reason: "upstream_reply"}
