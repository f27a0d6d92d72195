import pytest

from loopd.languages.routes import declared_routes


@pytest.mark.parametrize(
    ("text", "routes"),
    [
        ('@app.get("/orders/{id}")', ["GET /orders/{id} app"]),
        ('@shop.route(\n  "/a/<int:n>",\n  methods=["PUT", "POST"],\n)', ["PUT /a/{n} shop", "POST /a/{n} shop"]),
        ("router.delete('/:slug', remove)", ["DELETE /{slug} router"]),
        ("path('healthz/', view), path('api/', include('api.urls'))", ["GET /healthz/ "]),
        ('mux.HandleFunc("POST /orders", create)', ["POST /orders "]),
        ('http.HandleFunc("/ping", ping)', ["GET /ping http"]),
        ('switch r.URL.Path {\ncase "/ping":', ["GET /ping "]),
        ('@PostMapping("/orders")', ["POST /orders "]),
        ('if self.path != "/health":', ["GET /health "]),
        ('# @app.get("/old")\nif url == "":\n    open("/etc/shop")', []),
    ],
)
def test_declared_routes(text, routes):
    assert [" ".join(each) for each in declared_routes(text)] == routes
