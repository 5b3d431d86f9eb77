package hub

// serveOps sets up metrics and the health endpoint.
func (h *Hub) serveOps() error { return nil }
