import SwiftUI

@main
struct JotApp: App {
    var body: some Scene {
        WindowGroup { NavigationStack { NotesView() } }
    }
}

struct Note: Decodable, Identifiable {
    let id: String
    let text: String
}

struct APIError: Decodable, LocalizedError {
    let error: String
    let message: String
    var errorDescription: String? { message }
}

enum API {
    static let base = URL(string: "http://localhost:3000/api")!

    @discardableResult
    static func call(_ method: String, _ path: String, body: [String: String]? = nil) async throws -> Data {
        var request = URLRequest(url: base.appending(path: path))
        request.httpMethod = method
        request.httpBody = try body.map { try JSONEncoder().encode($0) }
        request.setValue("application/json", forHTTPHeaderField: "Content-Type")
        let (data, response) = try await URLSession.shared.data(for: request)
        guard let status = (response as? HTTPURLResponse)?.statusCode, status < 400 else {
            throw try JSONDecoder().decode(APIError.self, from: data)
        }
        return data
    }
}

@MainActor
struct NotesView: View {
    @State private var notes: [Note] = []
    @State private var problem: String?

    var body: some View {
        List {
            if let problem { Text(problem).foregroundStyle(.red) }
            ForEach(notes) { Text($0.text) }
        }
        .navigationTitle("Jot")
        .task { await load() }
        .refreshable { await load() }
    }

    private func load() async {
        struct Page: Decodable { let notes: [Note] }
        do {
            let data = try await API.call("GET", "notes")
            notes = try JSONDecoder().decode(Page.self, from: data).notes
            problem = nil
        } catch {
            if !Task.isCancelled { problem = error.localizedDescription }
        }
    }
}
