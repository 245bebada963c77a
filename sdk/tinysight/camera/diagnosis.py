"""Finds out why a stream did not open, which OpenCV does not report."""

from __future__ import annotations

import ssl

from tinysight.camera.tls import connect_to_host


def diagnose_open_failure(url: str, timeout: float) -> tuple[str, str]:
    """Connect to the host of the escaped `url`, without sending a request.

    Returns:
        The cause and its remedy. Neither contains any part of `url`.
    """
    try:
        connect_to_host(url, timeout).close()
    except ssl.SSLCertVerificationError as error:
        return (
            f"its TLS certificate is not trusted ({error.verify_message.partition(',')[0]})",
            "Set SSL_CERT_FILE to a PEM file with the certificate of the camera or of its issuer, "
            "and use the host name that the certificate states.",
        )
    except ssl.SSLError:
        return "the TLS handshake failed", "Check the port, and that the server uses TLS."
    except OSError as error:
        return f"the connection failed ({error.strerror or error})", "Check the address and the network."
    except ValueError:
        return "its host or port is malformed", "In a password, write / as %2F and ? as %3F."
    return (
        "the server accepted the connection but sent no video",
        "Check the path and the credentials. In a password, write / as %2F and % as %25.",
    )
