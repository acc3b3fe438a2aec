use flakescope_ingest::sources::{prow, testgrid};

#[test]
fn every_way_to_name_a_prow_job_or_build() {
    let forms = [
        ("gs://b/logs/e2e/", "gs://b/logs/e2e"),
        ("s3://b/logs/e2e/12", "s3://b/logs/e2e/12"),
        ("https://prow.example.test/view/gs/b/logs/e2e/12/#1:build-log.txt%3A5", "gs://b/logs/e2e/12"),
        ("https://prow.example.test/view/gcs/b/logs/e2e/12", "gs://b/logs/e2e/12"),
        ("https://prow.example.test/job-history/s3/b/logs/e2e?buildId=3", "s3://b/logs/e2e"),
        ("https://prow.example.test/job-history/b/pr-logs/directory/e2e", "gs://b/pr-logs/directory/e2e"),
        ("https://gcsweb.example.test/gcs/b/logs/e2e/12/artifacts/junit/", "gs://b/logs/e2e/12"),
        ("https://storage.googleapis.com/b/logs/e2e/12/finished.json", "gs://b/logs/e2e/12"),
        ("some/folder", "some/folder"),
    ];
    for (form, meaning) in forms {
        assert_eq!(form.parse::<prow::Location>().unwrap().to_string(), meaning);
    }
    for form in ["https://prow.example.test/view/prowjob/e2e/12", "https://prow.example.test/?job=e2e", "gs://"] {
        assert!(form.parse::<prow::Location>().unwrap_err().contains("names no bucket"), "{form}");
    }
    let job = |form: &str| form.parse::<prow::Location>().unwrap().whole_job().to_string();
    assert_eq!(job("gs://b/logs/e2e/12"), "gs://b/logs/e2e");
    assert_eq!(job("gs://b/pr-logs/pull/acme_shop/7/e2e/12"), "gs://b/pr-logs/directory/e2e");
}

#[test]
fn every_way_to_name_a_testgrid_tab() {
    let forms = [
        ("/shop", "/shop"),
        ("/shop#Summary", "/shop"),
        ("/shop/summary", "/shop"),
        ("/shop#e2e%20main&width=20", "/shop#e2e main"),
        ("/grid/shop/table?tab=e2e", "/grid/shop#e2e"),
        ("/api/v1/dashboards/shop/tabs/e2e", "/shop#e2e"),
    ];
    for (form, meaning) in forms {
        let location: testgrid::Location = format!("https://example.test{form}").parse().unwrap();
        assert_eq!(location.to_string(), format!("https://example.test{meaning}"));
    }
}
