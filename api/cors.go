package api

import (
	"net/http"

	"github.com/rs/cors"
)

// allowPages lets browser pages of some origins call the API. They send their own credentials, and never cookies.
func allowPages(origins []string, next http.Handler) http.Handler {
	if len(origins) == 0 { // the library would take that for all
		return next
	}
	const preflightLasts = 600 // seconds
	return cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodPost, http.MethodDelete},
		AllowedHeaders: []string{"*"},
		ExposedHeaders: []string{"Cache-Status", "Server-Timing", "Retry-After", asOfHeader},
		MaxAge:         preflightLasts,
	}).Handler(next)
}
