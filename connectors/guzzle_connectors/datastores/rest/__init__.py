"""Web services. `endpoint` is the plugin, and `paging` reads all of a service's pages."""
