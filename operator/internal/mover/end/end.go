// Package end runs one end of a move: it takes the controller's orders, meets the other end, and reports.
package end

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"nodekit.dev/nodekit/operator/api/mover"
	"nodekit.dev/nodekit/operator/internal/mover/pass"
)

// Anyone may connect, so what a stranger can cost has limits.
const (
	maxConnections = 128
	requestTimeout = 5 * time.Second
	maxRequest     = 16 << 10
)

// Config says what an end does, and for whom.
type Config struct {
	// Controller is the fingerprint of the only key that may give orders.
	Controller string
	// Sender is true for the end that dials.
	Sender bool
	// Work is this end's part of a pass. No two calls overlap.
	Work func(*pass.Pass) error
	// PeerTimeout is how long an end waits for the other to have the same order.
	PeerTimeout time.Duration
}

// End is a sender or a receiver.
type End struct {
	config   Config
	identity *mover.Identity
	// turn is held by the pass that is using the volume.
	turn chan struct{}

	mu  sync.Mutex
	job *job
}

// New makes an end with a key of its own.
func New(config Config) (*End, error) {
	identity, err := mover.NewIdentity()
	return &End{config: config, identity: identity, turn: make(chan struct{}, 1)}, err
}

// Announcement is the line that mover.ParseFingerprint looks for.
func (e *End) Announcement() string { return "mover fingerprint: " + e.identity.Fingerprint() + "\n" }

// Serve returns as soon as the context ends. It doesn't wait for the pass, which is safe to cut at any instant.
func (e *End) Serve(ctx context.Context, listener net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("PUT /order", func(w http.ResponseWriter, r *http.Request) { e.takeOrder(ctx, w, r) })
	server := &http.Server{
		Handler: mux, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, MaxHeaderBytes: maxRequest,
		TLSNextProto: map[string]func(*http.Server, *tls.Conn, http.Handler){
			peerProtocol: func(_ *http.Server, conn *tls.Conn, _ http.Handler) { e.answer(conn) },
		},
		// A sender whose order came first fails some handshakes, and that is no news.
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	config := e.tlsConfig(e.admit)
	config.NextProtos = []string{"http/1.1"}
	if !e.config.Sender {
		config.NextProtos = append(config.NextProtos, peerProtocol)
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(tls.NewListener(netutil.LimitListener(listener, maxConnections), config)); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (e *End) tlsConfig(verify func(tls.ConnectionState) error) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{e.identity.Certificate},
		// Fingerprints take the place of an authority.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert, VerifyConnection: verify,
		SessionTicketsDisabled: true,
	}
}

// hasKey tells whether the other side of a connection has the key with a fingerprint.
func hasKey(state tls.ConnectionState, fingerprint string) bool {
	if len(state.PeerCertificates) == 0 {
		return false
	}
	theirs := mover.Identity{Certificate: tls.Certificate{Leaf: state.PeerCertificates[0]}}
	return theirs.Fingerprint() == fingerprint
}

// admit lets only the present peer speak the peers' protocol, and only the controller any other.
func (e *End) admit(state tls.ConnectionState) error {
	if state.NegotiatedProtocol != peerProtocol {
		if !hasKey(state, e.config.Controller) {
			return errors.New("the key is not the controller's")
		}
	} else if j := e.present(); j == nil || !hasKey(state, j.order.Peer.Fingerprint) {
		return errors.New("the key is not the present peer's")
	}
	return nil
}

func (e *End) present() *job {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.job
}

func (e *End) takeOrder(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	var order mover.Order
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&order)
	if err == nil {
		err = e.validate(order)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	// If the answer is lost, the controller asks again.
	_ = json.NewEncoder(w).Encode(e.obey(ctx, order).progress.Report())
}

func (e *End) validate(order mover.Order) error {
	switch {
	case !slices.Contains([]mover.Task{mover.Check, mover.Copy, mover.Finish}, order.Task):
		return fmt.Errorf("there is no task %q", order.Task)
	case order.ID == "" || order.Peer.Fingerprint == "" || e.config.Sender && order.Peer.Address == "":
		return errors.New("an order needs an ID and a peer")
	case order.BytesPerSecond < 0:
		return errors.New("the rate is negative")
	}
	return nil
}
