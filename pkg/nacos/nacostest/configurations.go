package nacostest

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strings"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
)

// maxFormBytes is Tomcat's limit. It drops a longer form, so the content seems to be missing.
const maxFormBytes = 2 << 20

// Configuration returns a configuration's content, or "" if the server has none.
func (s *Server) Configuration(id nacos.Configuration) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.configurations[id]
}

// SetConfiguration stores a configuration, as an operator would in the console. Empty content deletes it.
func (s *Server) SetConfiguration(id nacos.Configuration, content string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.configurations[id] = content
}

func (r *Request) isConfiguration() bool {
	return r.Op == nacos.OpReadConfiguration || r.Op == nacos.OpWriteConfiguration
}

// namespaceAndGroup returns both as they were sent. Each API ignores the other's names for them.
func (r *Request) namespaceAndGroup() (namespace, group string) {
	if r.call.v3 {
		return r.Query.Get("namespaceId"), r.Query.Get("groupName")
	}
	return r.Query.Get("tenant"), r.Query.Get("group")
}

func (r *Request) parseConfiguration(from *http.Request) {
	namespace, group := r.namespaceAndGroup()
	r.Configuration = nacos.Configuration{Namespace: cmp.Or(namespace, "public"), Group: group, DataID: r.Query.Get("dataId")}
	r.Service.Namespace, r.header = r.Configuration.Namespace, from.Header // Rights go by the namespace.
	if from.Body == nil || !strings.HasPrefix(from.Header.Get("Content-Type"), "application/x-www-form-urlencoded") {
		return
	}
	if body, err := io.ReadAll(io.LimitReader(from.Body, maxFormBytes+1)); err == nil && len(body) <= maxFormBytes {
		r.form, _ = url.ParseQuery(string(body)) // A broken form has no content.
	}
}

func (r *Request) signedResource() string {
	namespace, group := r.namespaceAndGroup()
	return strings.TrimPrefix(namespace+"+"+group, "+")
}

func (s *Server) readConfiguration(r *Request) response {
	type stored struct {
		Content string `json:"content"`
	}
	switch content := s.configurations[r.Configuration]; {
	case content == "" && r.call.v3:
		return object(http.StatusOK, envelope[*stored]{Code: 20004, Message: "resource not found"}).notFound()
	case content == "":
		return text(http.StatusNotFound, "config data not exist\n").notFound()
	case r.call.v3:
		return object(http.StatusOK, envelope[stored]{Message: "success", Data: stored{content}})
	default:
		return text(http.StatusOK, content)
	}
}

func (s *Server) writeConfiguration(r *Request) response {
	content := r.form.Get("content")
	if strings.TrimSpace(content) == "" {
		return badInput(r, 10000, "parameter missing", "Required parameter 'content' type String is not present")
	}
	s.configurations[r.Configuration] = content
	return confirm(r)
}

func (s *Server) deleteConfiguration(r *Request) response {
	delete(s.configurations, r.Configuration)
	return confirm(r)
}

func confirm(r *Request) response {
	if r.call.v3 {
		return object(http.StatusOK, envelope[bool]{Message: "success", Data: true})
	}
	return text(http.StatusOK, "true")
}
