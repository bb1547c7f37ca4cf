package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/metricache/metricache/deploy/insight"
)

// What the patch has, which a release's own values replace.
const (
	usualSecret   = "insight-analytics-config"
	usualCASecret = "insight-authenticator-authn-tls-cert"
	usualPort     = "8081"
	settingPrefix = "APP__gears__analytics__config__"
)

// addSidecar applies the patch. A second time changes nothing.
func addSidecar(deployment node, documents []*document, o Options) error {
	pod := podOf(deployment)
	service := pod.get("containers").named(analytics)
	port := service.get("ports").named("http")
	if !port.exists() {
		port = service.get("ports").named(analytics)
	}
	if !port.exists() {
		return errors.New("the analytics container has no port named http")
	}
	secret := cmp.Or(secretOf(service), usualSecret)
	fitted := strings.NewReplacer(
		usualSecret, strconv.Quote(secret),
		usualCASecret, strconv.Quote(cmp.Or(pod.get("volumes").named("authn-ca").text("secret", "secretName"), usualCASecret)),
		usualPort, port.text("containerPort"),
	).Replace(insight.Patch)
	root, err := parse(fitted)
	if err != nil {
		return err
	}
	root.dropComments()
	patch := podOf(root)
	ours := patch.get("containers").named(sidecar)
	if err := checkPorts(pod, ours); err != nil {
		return err
	}

	port.set("name", scalar(analytics))
	for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		if get := service.get(probe, "httpGet"); get.text("port") == "http" {
			get.set("port", scalar(analytics))
		}
	}
	if !service.get("lifecycle").exists() {
		service.set("lifecycle", patch.get("containers").named(analytics).get("lifecycle"))
	}

	ours.set("image", scalar(o.Image))
	addToRevision(ours.get("env"), secret, keysOfSecret(documents, secret))
	for _, variable := range o.Env {
		name, value, found := strings.Cut(variable, "=")
		if !found || name == "" {
			return errors.New("--env takes NAME=VALUE")
		}
		ours.get("env").put(encode(map[string]string{"name": name, "value": value}))
	}
	pod.get("containers").put(ours)
	if !pod.get("volumes").exists() {
		pod.set("volumes", encode([]string{}))
	}
	for _, volume := range patch.get("volumes").items() {
		pod.get("volumes").put(volume)
	}
	return nil
}

// secretOf names the Secret that a container takes its settings from.
func secretOf(container node) string {
	for _, source := range container.get("envFrom").items() {
		if name := source.text("secretRef", "name"); name != "" {
			return name
		}
	}
	return ""
}

func checkPorts(pod, ours node) error {
	for _, container := range pod.get("containers").items() {
		for _, port := range container.get("ports").items() {
			number := port.text("containerPort")
			same := func(other node) bool { return other.text("containerPort") == number }
			if container.text("name") != sidecar && slices.ContainsFunc(ours.get("ports").items(), same) {
				return fmt.Errorf("container %s has port %s, which the sidecar needs", container.text("name"), number)
			}
		}
	}
	return nil
}

func keysOfSecret(documents []*document, name string) []string {
	var keys []string
	for _, d := range documents {
		if d.root.text("kind") == "Secret" && d.root.text("metadata", "name") == name {
			keys = slices.AppendSeq(keys, maps.Keys(d.root.get("stringData").texts()))
			keys = slices.AppendSeq(keys, maps.Keys(d.root.get("data").texts()))
		}
	}
	slices.Sort(keys)
	return keys
}

// connectionSetting matches the settings that say how to reach something. They change no result, and may hold a password.
var connectionSetting = regexp.MustCompile(`url|uri|dsn|user|password|secret|token|key`)

// addToRevision makes the settings that a later release has added to its Secret part of the revision too.
func addToRevision(env node, secret string, keys []string) {
	revision := env.named("METRICACHE_UPSTREAM_REVISION")
	for _, key := range keys {
		setting, isSetting := strings.CutPrefix(key, settingPrefix)
		known := func(variable node) bool { return variable.text("valueFrom", "secretKeyRef", "key") == key }
		if !isSetting || connectionSetting.MatchString(setting) || slices.ContainsFunc(env.items(), known) {
			continue
		}
		name := "INSIGHT_" + strings.ToUpper(setting)
		reference := map[string]any{"secretKeyRef": map[string]any{"name": secret, "key": key, "optional": true}}
		env.prepend(encode(map[string]any{"name": name, "valueFrom": reference})) // a variable can use only earlier ones
		revision.set("value", scalar(revision.text("value")+"/$("+name+")"))
	}
}
