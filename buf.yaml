version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  except:
    # Methods return the resource itself, as Google's API design guide asks.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
breaking:
  use:
    - FILE
