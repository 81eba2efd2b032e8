package nacos

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"

	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

// configurationAPI is a dialect's part for configurations.
type configurationAPI struct {
	readPath, writePath string
	// address returns the query that names a configuration, and the resource that an access key signs.
	address     func(Configuration) (query url.Values, resource string)
	readContent func(reply) (string, error)
	readChange  func(reply) error
}

var v1Configurations = configurationAPI{
	readPath:    "/v1/cs/configs",
	writePath:   "/v1/cs/configs",
	address:     v1Address,
	readContent: readV1Content,
	readChange:  readV1Change,
}

var v3Configurations = configurationAPI{
	readPath:    "/v3/client/cs/config",
	writePath:   "/v3/admin/cs/config",
	address:     v3Address,
	readContent: readV3Content,
	readChange:  readV3Change,
}

var errNotStored = registrar.Errorf(registrar.ErrUnavailable, "Nacos did not store the change: see its log")

// v1Address leaves "public" out. Before Nacos 3 that namespace has the empty ID, and only some calls translate the name.
func v1Address(id Configuration) (url.Values, string) {
	query := url.Values{"group": {id.Group}, "dataId": {id.DataID}}
	if id.Namespace == probeService.Namespace {
		return query, id.Group
	}
	query.Set("tenant", id.Namespace)
	return query, id.Namespace + "+" + id.Group
}

// readV1Content goes by the words, because a server with no configuration service answers 404 too.
func readV1Content(r reply) (string, error) {
	if r.status == http.StatusNotFound && r.mentions("config data not exist") {
		return "", nil
	}
	if err := r.failure(); err != nil {
		return "", err
	}
	if len(r.body) == 0 {
		return "", r.malformed()
	}
	return string(r.body), nil
}

func readV1Change(r reply) error {
	if err := r.failure(); err != nil {
		return err
	}
	switch string(bytes.TrimSpace(r.body)) {
	case "true":
		return nil
	case "false":
		return errNotStored
	}
	return r.malformed()
}

func v3Address(id Configuration) (url.Values, string) {
	return url.Values{"namespaceId": {id.Namespace}, "groupName": {id.Group}, "dataId": {id.DataID}}, id.Namespace + "+" + id.Group
}

type v3Configuration struct {
	Content string `json:"content"`
}

func readV3Content(r reply) (string, error) {
	var envelope struct {
		Code int `json:"code"`
	}
	if json.Unmarshal(r.body, &envelope) == nil && envelope.Code == codeV3NoResource && r.status == http.StatusOK {
		return "", nil
	}
	stored, err := readV3Data[v3Configuration](r)
	if err == nil && stored.Content == "" {
		return "", r.malformed()
	}
	return stored.Content, err
}

func readV3Change(r reply) error {
	stored, err := readV3Data[bool](r)
	if err == nil && !stored {
		return errNotStored
	}
	return err
}
