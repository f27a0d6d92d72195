import sys

import kinto
import waitress

SETTINGS = {
    "kinto.includes": "kinto.plugins.default_bucket kinto.plugins.history",
    "kinto.storage_backend": "kinto.core.storage.memory",
    "kinto.cache_backend": "kinto.core.cache.memory",
    "kinto.permission_backend": "kinto.core.permission.memory",
    "kinto.userid_hmac_secret": "example",
    "kinto.default_bucket_hmac_secret": "example",
    "kinto.experimental_collection_schema_validation": "true",
    "kinto.bucket_create_principals": "system.Authenticated",
    "multiauth.policies": "basicauth",
}

waitress.serve(kinto.main({}, **SETTINGS), host="127.0.0.1", port=int(sys.argv[1]))
