package main

import (
	"fmt"
	"net/http"
	"time"
)

// readyCommand is a health check for an image that has no shell and no curl.
type readyCommand struct {
	AdminListen string `default:"127.0.0.1:9090" help:"The server's admin address."`
}

func (c readyCommand) Run() error {
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{}}
	response, err := client.Get("http://" + c.AdminListen + "/readyz")
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}
	return nil
}
