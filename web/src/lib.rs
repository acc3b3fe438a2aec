//! Renders reports as HTML pages with SVG charts.
