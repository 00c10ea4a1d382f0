from base64 import b64encode

import pytest

from guzzle_magic import GuzzleError
from support.loopback import serving


class Atlas:
    """The part of Atlas' v2 REST API that a sync uses, behind a gateway's path prefix."""

    def __init__(self):
        self.types, self.entities = {"DataSet": None, "Process": None}, {}

    def __call__(self, request):
        if request.headers.get("Authorization") != f"Basic {b64encode(b'admin:letmein').decode()}":
            return 401, {}
        match request.method, request.path.removeprefix("/gateway/api/atlas/v2/").strip("/").split("/"):
            case "GET", ["types", "typedef", "name", name] if name in self.types:
                return 200, {"name": name}
            case "POST", ["types", "typedefs"]:
                for definition in request.body["entityDefs"]:
                    if definition["name"] in self.types:
                        return 409, {"errorCode": "ATLAS-409-00-001"}
                    [self.types[definition["name"]]] = definition["superTypes"]
                return 200, request.body
            case "POST", ["entity", "bulk"]:
                return self.create_or_update(request.body["entities"])
        return 404, {"errorCode": "ATLAS-404-00-001"}

    def create_or_update(self, entities):
        """An entity without a guid is matched by its type and its unique attribute."""
        changes = {}
        for entity in entities:
            attributes = entity["attributes"]
            if entity["typeName"] not in self.types or not {"name", "qualifiedName"} <= attributes.keys():
                return 400, {"errorCode": "ATLAS-400-00-014"}
            for reference in (*attributes.get("inputs", ()), *attributes.get("outputs", ())):
                key = reference["typeName"], reference["uniqueAttributes"]["qualifiedName"]
                if key not in self.entities or self.types[key[0]] != "DataSet":
                    return 404, {"errorCode": "ATLAS-404-00-00A"}
            key = entity["typeName"], attributes["qualifiedName"]
            if self.entities.get(key) != attributes:
                changes.setdefault("UPDATE" if key in self.entities else "CREATE", []).append({"typeName": key[0]})
            self.entities[key] = attributes
        return 200, {"mutatedEntities": changes} if changes else {}

    def inputs(self):
        processes = {name: found for (type_, name), found in self.entities.items() if self.types[type_] == "Process"}
        return {name: [r["uniqueAttributes"]["qualifiedName"] for r in p["inputs"]] for name, p in processes.items()}


@pytest.fixture
def atlas(home, monkeypatch):
    monkeypatch.setenv("ATLAS_PASSWORD", "letmein")
    with serving(server := Atlas()) as (url, _):

        def sync(**settings):
            login = {"url": f"{url}/gateway", "username": "admin", "password": "${env:ATLAS_PASSWORD}"}
            home.conf("atlas", {"atlas": login, **settings})
            return home.guzzle.command("sync", "atlas", "environment=dev")

        server.sync = sync
        yield server


def test_syncing_twice_creates_no_duplicate_and_a_change_updates_in_place(pipeline, atlas):
    assert (atlas.sync().created, atlas.sync().created, len(atlas.entities)) == (9, 0, 9)
    assert atlas.inputs()["sum"] == ["lake.shop.clean", "lake.shop.fees"]
    pipeline.processing("append", name="sum", sql="SELECT * FROM `Raw`", properties={"table": "totals"})
    assert (atlas.sync().updated, len(atlas.entities), atlas.inputs()["sum"]) == (1, 9, ["lake.shop.raw"])


def test_a_parameterised_job_is_a_process_for_each_variant_or_one_for_all(home, atlas):
    for name in ("each", "all", "unlisted"):
        home.processing("append", name=name, sql="SELECT * FROM stg_${t}")
    result = atlas.sync(
        job_configs={
            "each": {"job_parameters": {"x": {"t": "a"}, "y": {"t": "b"}}},
            "all": {"merge_process_node": True, "parameters": [{"t": "a"}, {"t": "b"}]},
        }
    )
    a, b = "lake.shop.stg_a", "lake.shop.stg_b"
    assert atlas.inputs() == {"each.x": [a], "each.y": [b], "all": [a, b], "unlisted": []}
    assert list(result.not_followed) == ["unlisted"]


def test_a_refusal_is_explained_without_the_password(pipeline, atlas, monkeypatch):
    monkeypatch.setenv("ATLAS_PASSWORD", "mistaken")
    with pytest.raises(GuzzleError, match="status 401") as caught:
        atlas.sync()
    assert "mistaken" not in str(caught.value)
