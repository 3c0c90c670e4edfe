"""One module or package per device protocol, each with its simulator. They import only `adapter.driver`."""
