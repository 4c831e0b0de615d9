// Command operator is the small real operator of the tests. Its environment says what it does:
//
//	PORT   serve the webhooks there
//	FETCH  request this URL every second, through the proxy and with the CAs that the environment names
//	NEEDS  exit unless the API server serves this path, as an operator does that watches a version
//	ONCE   exit after that, as the pod of a hook does
//	FAULT  "crash" exits at once, and "memory" allocates until the kernel ends it
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/revisor-k8s/revisor/test/operator/webhook"
)

const (
	certificates = "/tmp/k8s-webhook-server/serving-certs/"
	account      = "/var/run/secrets/kubernetes.io/serviceaccount/"
	// drain is how long it serves after SIGTERM, since kube-proxy goes on sending calls for a while.
	drain = 25 * time.Second
)

func main() {
	switch os.Getenv("FAULT") {
	case "crash":
		log.Fatal("crashing, as FAULT asks")
	case "memory":
		for held := [][]byte{}; len(held) < 1024; {
			held = append(held, bytes.Repeat([]byte{1}, 1<<20))
		}
		log.Fatal("1 GiB did not reach the memory limit")
	}
	if path := os.Getenv("NEEDS"); path != "" {
		if err := askAPIServer(path); err != nil {
			log.Fatal(err)
		}
	}
	if os.Getenv("ONCE") != "" {
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	if url := os.Getenv("FETCH"); url != "" {
		go keepFetching(url)
	}
	if port := os.Getenv("PORT"); port != "" {
		go serve(port)
		defer time.Sleep(drain)
	}
	<-ctx.Done()
}

// serve uses no connection twice and reads its certificate for each, so every call tests the Service and the CA of that moment.
func serve(port string) {
	server := &http.Server{Addr: ":" + port, Handler: webhook.Handler(), ReadHeaderTimeout: time.Minute, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.SetKeepAlivesEnabled(false)
	cheapest := []tls.CurveID{tls.X25519}
	server.TLSConfig = &tls.Config{SessionTicketsDisabled: true, CurvePreferences: cheapest, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(certificates+"tls.crt", certificates+"tls.key")
		if err != nil { // The kubelet may have swapped the files between the two reads.
			pair, err = tls.LoadX509KeyPair(certificates+"tls.crt", certificates+"tls.key")
		}
		return &pair, err
	}}
	log.Fatal(server.ListenAndServeTLS("", ""))
}

func askAPIServer(path string) error {
	token, tokenErr := os.ReadFile(account + "token")
	ca, caErr := os.ReadFile(account + "ca.crt")
	request, err := http.NewRequest(http.MethodGet, "https://"+os.Getenv("KUBERNETES_SERVICE_HOST")+path, nil)
	if err := errors.Join(tokenErr, caErr, err); err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+string(token))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	return nil
}

func keepFetching(url string) {
	client := &http.Client{Timeout: 30 * time.Second}
	for range time.Tick(time.Second) {
		response, err := client.Get(url)
		if err != nil {
			log.Print(err)
			continue
		}
		log.Printf("%s: %s", url, response.Status)
		_ = response.Body.Close()
	}
}
