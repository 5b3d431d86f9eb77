package console

// addScreens registers every screen's pages, fragments, actions and hooks.
func (s *Server) addScreens() {
	// The view of the fleet, Nodes and Node.
	s.addFleetView()
	s.addFilterBox()
	s.addNodes()
	s.addNode()

	// Running calls, and Job.
	s.addJob()

	// Run and playbooks.
	s.addRun()

	// Overview, History and Approvals.
	s.addOverview()
	s.addHistory()
	s.addApprovals()
}
