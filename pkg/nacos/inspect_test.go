package nacos_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"nacos-registrar.dev/nacos-registrar/pkg/nacos"
	"nacos-registrar.dev/nacos-registrar/pkg/nacos/nacostest"
	"nacos-registrar.dev/nacos-registrar/pkg/registrar"
)

func TestNamespacesCallPublicByItsID(t *testing.T) {
	for _, flavour := range nacostest.Flavours() {
		bubble(t, string(flavour), func(t *testing.T) {
			r := newRig(t, alice, nacostest.WithFlavour(flavour), nacostest.WithUser(alice.Username, alice.Password), nacostest.WithNamespace("7f3a", "生产"))
			got, err := r.client.Namespaces(t.Context())
			if want := []nacos.Namespace{{ID: "public", Name: "public"}, {ID: "7f3a", Name: "生产"}}; err != nil || !slices.Equal(got, want) {
				t.Errorf("Namespaces = %v, %v, want %v", got, err, want)
			}
		})
	}
}

func TestARefusedInspectionKeepsTheToken(t *testing.T) {
	bubble(t, "Nacos 3", func(t *testing.T) {
		r := newRig(t, alice, nacostest.WithFlavour(nacostest.Nacos303), nacostest.WithTenant(alice.Username, alice.Password, "shop"))
		_, err := r.client.Namespaces(t.Context())
		wantError(t, err, registrar.ErrUnauthorized, "lacks rights")
		r.Inject(nacostest.On(""), nacostest.Fail(http.StatusForbidden).Times(1))
		_, err = r.client.Catalog(t.Context(), "shop")
		wantError(t, err, registrar.ErrUnauthorized, "give a login that may use it")
		_, err = r.client.Catalog(t.Context(), "shop")
		must(t, err)
		r.wantRequests(nacos.OpLogin, 1)
	})
}

func TestInspectionsRefuseAStrangeReply(t *testing.T) {
	for _, body := range []string{"", "{}", "<html>", `{"data":{}}`} {
		bubble(t, body, func(t *testing.T) {
			r := newRig(t, nacos.Credentials{})
			r.Inject(nacostest.On(""), nacostest.Reply(http.StatusOK, body))
			_, created := r.client.Namespaces(t.Context())
			_, inUse := r.client.NamespacesInUse(t.Context())
			_, catalog := r.client.Catalog(t.Context(), "public")
			for _, err := range []error{created, inUse, catalog} {
				wantError(t, err, registrar.ErrInvalid, "check that the URL leads to Nacos")
			}
		})
	}
}

func TestMayWriteNeedsALoginWithRights(t *testing.T) {
	for name, test := range map[string]struct {
		account     nacostest.Option
		credentials nacos.Credentials
		refusal     string
	}{
		"with rights":    {nacostest.WithUser(alice.Username, alice.Password), alice, ""},
		"without rights": {nacostest.WithGuest(alice.Username, alice.Password), alice, `lacks rights on service "orders"`},
		"with no login":  {nacostest.WithUser(alice.Username, alice.Password), nacos.Credentials{}, "requires a login"},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, test.credentials, test.account)
			if err := r.client.MayWrite(t.Context(), orders); test.refusal == "" {
				must(t, err)
			} else {
				wantError(t, err, registrar.ErrUnauthorized, test.refusal)
			}
			r.wantRequests(nacos.OpRegister, 0)
			r.wantRequests(nacos.OpDeregister, 0)
		})
	}
}

func TestARefusalOfPublicInUnknownWordsIsNoFailure(t *testing.T) {
	bubble(t, "a bare 403", func(t *testing.T) {
		r := newRig(t, alice, nacostest.WithUser(alice.Username, alice.Password))
		r.Inject(nacostest.On(nacos.OpProbe), nacostest.Fail(http.StatusForbidden))
		must(t, r.check())
		must(t, r.check())
		r.wantRequests(nacos.OpLogin, 1)
	})
}

func TestAProxysOwnPageIsNotBlamedOnNacos(t *testing.T) {
	for name, test := range map[string]struct {
		reply    nacostest.Fault
		kind     error
		notNacos bool
	}{
		"a proxy's 502": {nacostest.Reply(http.StatusBadGateway, "<html>Bad Gateway</html>"), registrar.ErrUnavailable, true},
		"a proxy's 403": {nacostest.Reply(http.StatusForbidden, "\n<html>Forbidden</html>"), registrar.ErrUnauthorized, true},
		"a mesh's 403":  {nacostest.Reply(http.StatusForbidden, "RBAC: access denied"), registrar.ErrUnauthorized, true},
		"Nacos's 403":   {nacostest.Reply(http.StatusForbidden, "user not found!"), registrar.ErrUnauthorized, false},
		"Nacos's 503":   {nacostest.Reply(http.StatusServiceUnavailable, "server is DOWN"), registrar.ErrUnavailable, false},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, alice, nacostest.WithUser(alice.Username, alice.Password))
			r.Inject(nacostest.On(), test.reply)
			if err := r.check(); !errors.Is(err, test.kind) || errors.Is(err, nacos.ErrNotNacos) != test.notNacos {
				t.Errorf("Check = %v, want %q, and ErrNotNacos to be %t", err, test.kind, test.notNacos)
			}
		})
	}
}

func TestRegisterSourceIsPublishedOnlyAsAnOption(t *testing.T) {
	for _, source := range []string{"", "SPRING_CLOUD"} {
		bubble(t, source, func(t *testing.T) {
			r := newRig(t, nacos.Credentials{})
			r.register(nacos.Options{RegisterSource: source}, 1)
			if got, present := r.Instances(orders)[0].Metadata[nacos.RegisterSourceKey]; got != source || present != (source != "") {
				t.Errorf("the source is %q (present: %t), want %q", got, present, source)
			}
		})
	}
	given := pod(1)
	given.Instance.Metadata = map[string]string{nacos.RegisterSourceKey: "SPRING_CLOUD"}
	wantError(t, nacos.Validate(nacos.Options{Service: orders}, given), registrar.ErrInvalid, "the option RegisterSource")
}
