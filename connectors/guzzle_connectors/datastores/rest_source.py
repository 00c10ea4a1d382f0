from guzzle_connectors.datastores.rest import RestEndpoint as RestEndpoint
