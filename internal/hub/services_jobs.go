package hub

func (h *Hub) serveJobs() error { return nil }
